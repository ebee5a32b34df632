// While one round travels, the round before it is unpacked and the round after it is packed. All
// members take the rounds in one order and start each as a whole, so sends that block cannot deadlock.
#include "reshard/executor.h"

#include "base/random.h"
#include "reshard/schedule.h"

enum { SENT, RECEIVED, DIRECTIONS };
enum { BUFFERS = 2 };

typedef VECTOR(BoxCopy) Copies;

// Where a box of a logical tensor lies in a device's memory.
typedef struct {
    void *data;
    int64_t stride; // in elements
    Dtype dtype;
} Window;

// The shards must hold all of the box.
static Window window_into(const Shards *shards, int32_t param, Box box) {
    Box held = shards_box(shards, param);
    size_t skipped = (size_t)((box.row - held.row) * held.cols + box.col - held.col);
    return (Window){(char *)shards->data[param] + skipped * dtype_size(shards->dtype), held.cols,
                    shards->dtype};
}

static BoxCopy window_copy(Window to, Window from, Box box) {
    return (BoxCopy){to.data, from.data, box.rows, box.cols, to.stride, from.stride, to.dtype, from.dtype};
}

// This member's part in one round.
typedef struct {
    char *buckets[DIRECTIONS];
    size_t used[DIRECTIONS];
    Copies packs, unpacks;
    VECTOR(Transfer) transfers;
    VECTOR(Region) words; // [transfers] for the checksum
} Round;

typedef struct {
    const TransferPlan *plan;
    const Shards *from, *to;
    Device *device;
    Group *group;
    bool verify;
    TensorStats *stats; // [DIRECTIONS]
    Round buffers[BUFFERS];
    uint64_t round;  // counted through all blocks
    bool travelling; // an exchange is started and not finished
} Executor;

static void carve_scratch(Executor *executor, Arena *arena, size_t bucket_bytes) {
    executor->stats = TAKE(arena, TensorStats, DIRECTIONS);
    for (int i = 0; i < BUFFERS; i++)
        for (int direction = 0; direction < DIRECTIONS; direction++)
            executor->buffers[i].buckets[direction] = arena_take(arena, bucket_bytes);
}

size_t reshard_scratch_bytes(size_t bucket_bytes) {
    Arena dry_run = {0};
    carve_scratch(&(Executor){0}, &dry_run, bucket_bytes);
    return dry_run.used;
}

static void run_copies(Device *device, const Copies *copies) {
    if (copies->count)
        device->ops->copy_boxes(device, copies->items, (int32_t)copies->count);
}

static int64_t copy_kept(const Executor *executor) {
    const TransferPlan *plan = executor->plan;
    Copies copies = {0};
    int64_t bytes = 0;
    for (size_t s = 0; executor->from && executor->to && s < plan->stages.count; s++) {
        const Stage *stage = &plan->stages.items[s];
        for (size_t i = 0; i < stage->kept.count; i++) {
            const Move *move = &stage->kept.items[i];
            for (int32_t block = 0; move->sender == executor->group->member && block < stage->blocks;
                 block++) {
                int32_t param = stage_param(stage, block, move);
                Window to = window_into(executor->to, param, move->box);
                Window from = window_into(executor->from, param, move->box);
                if (to.data == from.data) {
                    REQUIRE(to.dtype == from.dtype && (to.stride == from.stride || move->box.rows == 1));
                    continue;
                }
                PUSH(&copies, window_copy(to, from, move->box));
                bytes += (int64_t)move_bytes(plan, move);
            }
        }
    }
    run_copies(executor->device, &copies);
    free(copies.items);
    return bytes;
}

// A piece that goes to several devices in a row is packed once.
static void *packed_already(const Round *round, Window source, Box box) {
    const BoxCopy *last = round->packs.count ? &round->packs.items[round->packs.count - 1] : NULL;
    return last && last->from == source.data && last->rows == box.rows && last->cols == box.cols ? last->to
                                                                                                 : NULL;
}

// The memory that a message leaves from or arrives in: the tensor itself if it can be, or a bucket.
static void *message_memory(const Executor *executor, Round *round, const Move *move, Window tensor,
                            int direction) {
    const TransferPlan *plan = executor->plan;
    bool contiguous = move->box.rows == 1 || move->box.cols == tensor.stride;
    // The checksum reads whole, aligned words, which only a bucket promises.
    if (contiguous && tensor.dtype == plan->to_dtype && !executor->verify)
        return tensor.data;
    void *packed = direction == SENT ? packed_already(round, tensor, move->box) : NULL;
    if (packed)
        return packed;
    Window slot = {round->buckets[direction] + round->used[direction], move->box.cols, plan->to_dtype};
    round->used[direction] += ROUND_UP(move_bytes(plan, move), MOVE_ALIGNMENT);
    REQUIRE(round->used[direction] <= plan->bucket_bytes);
    if (direction == SENT)
        PUSH(&round->packs, window_copy(slot, tensor, move->box));
    else
        PUSH(&round->unpacks, window_copy(tensor, slot, move->box));
    return slot.data;
}

// Both ends number a message's words alike, by its place in the model and its receiver.
static Region message_words(const TransferPlan *plan, const Move *move, const Param *param) {
    int64_t words = (int64_t)CEIL_DIV(move_bytes(plan, move), sizeof(float));
    uint64_t first = random_at((uint64_t)move->receiver, (uint64_t)box_region(move->box, param).first);
    return (Region){1, words, (int64_t)(first >> 2), words};
}

static void add_message(Executor *executor, const Move *move, int32_t param) {
    Round *round = &executor->buffers[executor->round % BUFFERS];
    bool sends = move->sender == executor->group->member;
    const Shards *shards = sends && !move->relayed ? executor->from : executor->to;
    Window tensor = window_into(shards, param, move->box);
    void *data = message_memory(executor, round, move, tensor, sends ? SENT : RECEIVED);
    PUSH(&round->transfers,
         (Transfer){sends ? move->receiver : move->sender, sends, data, move_bytes(executor->plan, move)});
    PUSH(&round->words, message_words(executor->plan, move, &shards->table->params[param]));
}

static void stats_messages(const Executor *executor, const Round *round, int direction) {
    for (size_t i = 0; executor->verify && i < round->transfers.count; i++)
        if (round->transfers.items[i].is_send == (direction == SENT))
            executor->device->ops->stats_hash(executor->device, &executor->stats[direction],
                                              round->transfers.items[i].data, round->words.items[i]);
}

static void pack(const Executor *executor, const Round *round) {
    Device *device = executor->device;
    // A message may end in the middle of a word, whose rest must be the same at both ends.
    for (int direction = 0; executor->verify && direction < DIRECTIONS; direction++)
        device->ops->fill(device, round->buckets[direction], 0, round->used[direction]);
    run_copies(device, &round->packs);
    stats_messages(executor, round, SENT);
}

// Leaves the buffer empty.
static void unpack(const Executor *executor, Round *round) {
    stats_messages(executor, round, RECEIVED);
    run_copies(executor->device, &round->unpacks);
    round->used[SENT] = round->used[RECEIVED] = 0;
    round->packs.count = round->unpacks.count = round->transfers.count = round->words.count = 0;
}

// Finishes the round that travels, starts the one that has been filled in, and unpacks the former.
static void advance(Executor *executor) {
    Group *group = executor->group;
    Round *next = &executor->buffers[executor->round % BUFFERS];
    if (next->transfers.count)
        pack(executor, next);
    if (executor->travelling)
        group->ops->finish(group);
    executor->travelling = next->transfers.count > 0;
    if (executor->travelling)
        group->ops->start(group, next->transfers.items, (int32_t)next->transfers.count);
    unpack(executor, &executor->buffers[++executor->round % BUFFERS]);
}

static Moves moves_of_member(const Stage *stage, int32_t member) {
    Moves mine = {0};
    for (size_t round = 0; round < stage->rounds.count; round++)
        for (size_t i = 0; i < stage->rounds.items[round].count; i++) {
            const Move *move = &stage->rounds.items[round].items[i];
            if (move->sender == member || move->receiver == member)
                PUSH(&mine, *move);
        }
    return mine;
}

static void run_stage(Executor *executor, const Stage *stage) {
    Moves mine = moves_of_member(stage, executor->group->member);
    for (int32_t block = 0; block < stage->blocks; block++) {
        size_t at = 0;
        for (int32_t round = 0; round < (int32_t)stage->rounds.count; round++) {
            for (; at < mine.count && mine.items[at].round == round; at++)
                add_message(executor, &mine.items[at], stage_param(stage, block, &mine.items[at]));
            advance(executor);
        }
    }
    free(mine.items);
}

static void compare_checksums(const Executor *executor) {
    Group *group = executor->group;
    TensorStats stats[DIRECTIONS];
    executor->device->ops->download(executor->device, stats, executor->stats, sizeof stats);
    uint64_t mine = stats[SENT].hash - stats[RECEIVED].hash, *all = NEW(uint64_t, group->size), sum = 0;
    group->ops->share(group, all, &mine, sizeof mine);
    for (int32_t member = 0; member < group->size; member++)
        sum += all[member];
    free(all);
    if (sum != 0)
        fatal_transient(
            "weights were damaged between devices: the checksums of what was sent and what arrived differ");
}

static bool is_as_planned(const Shards *shards, Mesh mesh, int32_t member, Dtype dtype) {
    if (!shards)
        return member < 0;
    return shards->member == member && shards->dtype == dtype && meshes_equal(shards->mesh, mesh);
}

int64_t reshard(const TransferPlan *plan, const Shards *from, const Shards *to, Device *device, Group *group,
                void *scratch, bool verify) {
    REQUIRE(group->size == plan->devices);
    REQUIRE(is_as_planned(from, plan->from, plan->from_members[group->member], plan->from_dtype));
    REQUIRE(is_as_planned(to, plan->to, plan->to_members[group->member], plan->to_dtype));
    Executor executor = {plan, from, to, device, group, verify && plan->totals.sent_bytes > 0};
    carve_scratch(&executor, &(Arena){scratch, .capacity = SIZE_MAX}, plan->bucket_bytes);
    if (executor.verify)
        device->ops->fill(device, executor.stats, 0, DIRECTIONS * sizeof(TensorStats));
    int64_t copied = copy_kept(&executor);
    for (size_t s = 0; s < plan->stages.count; s++)
        run_stage(&executor, &plan->stages.items[s]);
    advance(&executor); // an empty round brings in the last one
    if (executor.verify)
        compare_checksums(&executor);
    for (int i = 0; i < BUFFERS; i++) {
        free(executor.buffers[i].packs.items);
        free(executor.buffers[i].unpacks.items);
        free(executor.buffers[i].transfers.items);
        free(executor.buffers[i].words.items);
    }
    return copied;
}
