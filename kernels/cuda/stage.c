// Packs a batch and its attention plan into one block, which goes to the GPU in one copy.
#include "kernels/cuda/attention_plan.h"

#include "base/buffer.h"
#include "base/integers.h"
#include "base/memory.h"

#include <string.h>

size_t cuda_staged_bytes(HeadShape shape, BatchLimits limits) {
    return staged_batch_bytes(shape, limits);
}

typedef struct {
    Buffer image;
    char *storage;
} Staging;

// Returns where the part will be on the device.
static const void *add_part(Staging *staging, const void *items, size_t count, size_t size) {
    static const char padding[PART_ALIGNMENT];
    buffer_append(&staging->image, padding, -staging->image.size % PART_ALIGNMENT);
    const char *address = staging->storage + staging->image.size;
    buffer_append(&staging->image, items, count * size);
    return address;
}

typedef struct {
    WorkItem item;
    int32_t cost;
} Task;

typedef VECTOR(Task) TaskList;

// Longest first, so that no long task starts last. Ties keep their order, which keeps together
// the tasks that read the same keys.
static WorkList add_list(Staging *staging, TaskList *tasks) {
    int32_t most = 0;
    for (size_t i = 0; i < tasks->count; i++)
        most = LARGER(most, tasks->items[i].cost);
    int32_t *starts = NEW(int32_t, most + 2);
    for (size_t i = 0; i < tasks->count; i++)
        starts[most - tasks->items[i].cost + 1]++;
    for (int32_t i = 1; i <= most; i++)
        starts[i] += starts[i - 1];
    WorkItem *items = NEW(WorkItem, tasks->count);
    for (size_t i = 0; i < tasks->count; i++)
        items[starts[most - tasks->items[i].cost]++] = tasks->items[i].item;
    WorkList list = {add_part(staging, items, tasks->count, sizeof *items), (int32_t)tasks->count};
    free(items);
    free(starts);
    tasks->count = 0;
    return list;
}

// Of the `keys`, the first `settled` were there before this batch.
static void add_segments(TaskList *tasks, Sequence sequence, int32_t first, int32_t keys, int32_t settled) {
    for (int32_t key = 0; key < keys; key += SEGMENT) {
        int32_t tiles = CEIL_DIV(SMALLER(keys - key, SEGMENT), TILE);
        int32_t settled_tiles = settled == keys ? tiles : SMALLER(LARGER(settled - key, 0) / TILE, tiles);
        PUSH(tasks, (Task){{sequence, first + key / SEGMENT, settled_tiles}, tiles});
    }
}

// The longest text without a prefix. It may be another's prefix, whose last key is then new.
static int32_t longest_prefix_written(const Batch *batch) {
    int32_t longest = 0;
    for (int32_t i = 0; i < batch->sequence_count; i++)
        if (batch->sequences[i].prefix_length == 0)
            longest = LARGER(longest, batch->sequences[i].length);
    return longest;
}

// Up to `most` neighbours read their prefix together, as the rows of a sequence that come right after it.
static void list_segments(TaskList *tasks, const Batch *batch, int32_t most) {
    int32_t written = longest_prefix_written(batch);
    const Sequence *end = batch->sequences + batch->sequence_count;
    for (const Sequence *first = batch->sequences, *s = first; first < end; first = s) {
        for (; s < end && s - first < most && s->prefix_length == first->prefix_length &&
               s->prefix_pages == first->prefix_pages;
             s++)
            add_segments(tasks, *s, segment_count(s->prefix_length), s->length - s->prefix_length,
                         s->length - s->prefix_length - 1);
        Sequence together = *first;
        together.rows = (int32_t)(s - first);
        together.length = together.prefix_length + together.rows;
        add_segments(tasks, together, 0, together.prefix_length,
                     together.prefix_length - (together.prefix_length <= written));
    }
}

// `keys` is a run of rows, which lies below 0 if it is an earlier slice's.
static void add_key_tiles(TaskList *tasks, Sequence keys) {
    for (int32_t row = 0; row < keys.rows; row += TASK_ROWS)
        PUSH(tasks,
             (Task){{keys, row}, ((keys.first_row < 0 ? 0 : keys.rows - row) + keys.follower_rows) / TILE});
}

// A slice sees earlier keys through its first sequence alone: that one's prefix, and its own first keys.
static void list_earlier_keys(TaskList *tasks, const Batch *batch) {
    Sequence first = batch->sequences[0];
    int32_t begun = first.length - first.rows - first.prefix_length;
    add_key_tiles(tasks, (Sequence){-begun, begun, .follower_rows = first.rows + first.follower_rows});
    if (first.prefix_length == 0)
        return;
    Sequence prefix = {batch->pages[first.prefix_pages] - batch->earlier_slots, first.prefix_length};
    for (int32_t i = 0; i < batch->sequence_count && batch->sequences[i].prefix_length > 0; i++)
        prefix.follower_rows += batch->sequences[i].rows;
    add_key_tiles(tasks, prefix);
}

static bool can_go_backward(const Batch *batch) {
    bool is_whole = true;
    for (int32_t i = 0; i < batch->sequence_count; i++)
        is_whole &=
            batch->sequences[i].rows == batch->sequences[i].length - batch->sequences[i].prefix_length;
    return is_whole || batch->earlier_slots > 0;
}

static AttentionPlan add_plan(Staging *staging, const Batch *batch, HeadShape shape) {
    int32_t group = shape.heads / shape.kv_heads;
    AttentionPlan plan = {0};
    TaskList tasks = {0};
    bool splits = attention_splits(batch, shape), goes_backward = can_go_backward(batch);
    for (int32_t i = 0; (goes_backward || !splits) && i < batch->sequence_count; i++) {
        Sequence s = batch->sequences[i];
        for (int32_t pair = 0; pair < s.rows * group; pair += TASK_ROWS)
            PUSH(&tasks, (Task){{s, pair}, (s.length - s.rows + pair / group) / TILE});
    }
    plan.query_tiles = add_list(staging, &tasks);

    if (splits)
        list_segments(&tasks, batch, TILE / group);
    plan.segments = add_list(staging, &tasks);

    if (batch->earlier_slots > 0)
        list_earlier_keys(&tasks, batch);
    for (int32_t i = 0; goes_backward && i < batch->sequence_count; i++)
        add_key_tiles(&tasks, batch->sequences[i]);
    plan.key_tiles = add_list(staging, &tasks);
    free(tasks.items);
    return plan;
}

// What a kernel is given comes first, so its address follows from the number of rows alone.
Batch cuda_stage(Device *device, void *storage, const Batch *host, HeadShape shape) {
    Staging staging = {.storage = storage};
    AttentionPlan plan = {0};
    size_t rows = (size_t)host->rows;
    Batch staged = *host;
    staged.plan = add_part(&staging, &plan, 1, sizeof plan);
    staged.tokens = add_part(&staging, host->tokens, rows, sizeof(int32_t));
    staged.positions = add_part(&staging, host->positions, rows, sizeof(int32_t));
    staged.slots = add_part(&staging, host->slots, rows, sizeof(int32_t));
    staged.sequences = add_part(&staging, host->sequences, (size_t)host->sequence_count, sizeof(Sequence));
    staged.pages = add_part(&staging, host->pages, (size_t)host->page_count, sizeof(int32_t));
    plan = add_plan(&staging, host, shape);
    memcpy(staging.image.data, &plan, sizeof plan);
    device->ops->upload(device, storage, staging.image.data, staging.image.size);
    buffer_free(&staging.image);
    return staged;
}
