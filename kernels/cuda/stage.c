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
    int32_t sequence, first, cost;
} Task;

typedef VECTOR(Task) TaskList;

// Longest first, so that no long task starts last. Ties keep their order, which keeps the samples
// of a group together while their prompt is in the cache.
static WorkList add_list(Staging *staging, const Batch *batch, TaskList *tasks) {
    int32_t most = 0;
    for (size_t i = 0; i < tasks->count; i++)
        most = LARGER(most, tasks->items[i].cost);
    int32_t *starts = NEW(int32_t, most + 2);
    for (size_t i = 0; i < tasks->count; i++)
        starts[most - tasks->items[i].cost + 1]++;
    for (int32_t i = 1; i <= most; i++)
        starts[i] += starts[i - 1];
    WorkItem *items = NEW(WorkItem, tasks->count);
    for (size_t i = 0; i < tasks->count; i++) {
        Task task = tasks->items[i];
        items[starts[most - task.cost]++] = (WorkItem){batch->sequences[task.sequence], task.first};
    }
    WorkList list = {add_part(staging, items, tasks->count, sizeof *items), (int32_t)tasks->count};
    free(items);
    free(starts);
    tasks->count = 0;
    return list;
}

static AttentionPlan add_plan(Staging *staging, const Batch *batch, HeadShape shape) {
    int32_t group = shape.heads / shape.kv_heads;
    AttentionPlan plan = {0};
    TaskList tasks = {0};
    for (int32_t i = 0; i < batch->sequence_count; i++) {
        Sequence s = batch->sequences[i];
        for (int32_t pair = 0; pair < s.rows * group; pair += TILE)
            PUSH(&tasks, (Task){i, pair, (s.length - s.rows + pair / group) / TILE});
    }
    plan.query_tiles = add_list(staging, batch, &tasks);

    for (int32_t i = 0; attention_splits(batch, shape) && i < batch->sequence_count; i++) {
        int32_t length = batch->sequences[i].length;
        for (int32_t key = 0; key < length; key += SEGMENT)
            PUSH(&tasks, (Task){i, key / SEGMENT, CEIL_DIV(SMALLER(length - key, SEGMENT), TILE)});
    }
    plan.segments = add_list(staging, batch, &tasks);

    for (int32_t i = 0; i < batch->sequence_count; i++) {
        Sequence s = batch->sequences[i];
        for (int32_t row = 0; s.rows == s.length - s.prefix_length && row < s.rows; row += TILE)
            PUSH(&tasks, (Task){i, row, (s.rows - row + s.follower_rows) / TILE});
    }
    plan.key_tiles = add_list(staging, batch, &tasks);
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
