#include "trainer/reduce_scatter.h"

#include "base/memory.h"

// Gives the same memory to blocks first, first + step, and so on.
static void overlay_blocks(Shards *shards, int32_t first, int32_t step, Arena *arena) {
    const Arena start = *arena;
    for (int32_t block = first; block < shards->table->blocks; block += step) {
        Arena same = start;
        shards_allocate_block(shards, block, &same);
        arena->used = LARGER(arena->used, same.used);
    }
}

ReduceScatter reduce_scatter_allocate(const Optimizer *optimizer, Arena *arena) {
    const Shards *weights = optimizer->weights;
    const Group *group = optimizer->group;
    ReduceScatter reduce_scatter = {.optimizer = optimizer,
                                    .outgoing = shards_create(weights->device, weights->table, weights->mesh,
                                                              weights->member, weights->dtype),
                                    .inboxes = NEW(Shards, group->size)};
    overlay_blocks(&reduce_scatter.outgoing, 0, 2, arena);
    overlay_blocks(&reduce_scatter.outgoing, 1, 2, arena);
    for (int32_t peer = 0; peer < group->size; peer++) {
        if (peer == group->member)
            continue;
        reduce_scatter.inboxes[peer] = shards_create(
            weights->device, weights->table, optimizer->gradient.mesh, weights->member, weights->dtype);
        overlay_blocks(&reduce_scatter.inboxes[peer], 0, 1, arena);
    }
    return reduce_scatter;
}

void reduce_scatter_free(ReduceScatter *reduce_scatter) {
    for (int32_t peer = 0; peer < reduce_scatter->optimizer->group->size; peer++)
        shards_free(&reduce_scatter->inboxes[peer]);
    free(reduce_scatter->inboxes);
    shards_free(&reduce_scatter->outgoing);
}

static void start_block(const ReduceScatter *reduce_scatter, int32_t block, int32_t active) {
    Group *group = reduce_scatter->optimizer->group;
    const ParamTable *table = reduce_scatter->outgoing.table;
    VECTOR(Transfer) transfers = {0};
    for (int32_t i = table->block_starts[block]; i < table->block_starts[block + 1]; i++) {
        size_t my_bytes = owned_rows(&reduce_scatter->outgoing, i, group->member).bytes;
        for (int32_t peer = 0; peer < group->size; peer++) {
            if (peer == group->member)
                continue;
            Transfer theirs = owned_rows(&reduce_scatter->outgoing, i, peer);
            if (group->member < active)
                PUSH(&transfers, (Transfer){peer, true, theirs.data, theirs.bytes});
            if (peer < active)
                PUSH(&transfers, (Transfer){peer, false, reduce_scatter->inboxes[peer].data[i], my_bytes});
        }
    }
    group->ops->start(group, transfers.items, (int32_t)transfers.count);
    free(transfers.items);
}

static void add_block(const ReduceScatter *reduce_scatter, int32_t block, int32_t active) {
    Group *group = reduce_scatter->optimizer->group;
    const Shards *sum = &reduce_scatter->optimizer->gradient;
    group->ops->finish(group);
    for (int32_t i = sum->table->block_starts[block]; i < sum->table->block_starts[block + 1]; i++) {
        for (int32_t peer = 0; peer < active; peer++) {
            const void *part = peer == group->member ? owned_rows(&reduce_scatter->outgoing, i, peer).data
                                                     : reduce_scatter->inboxes[peer].data[i];
            sum->device->ops->accumulate(sum->device, sum->data[i], part, box_size(shards_box(sum, i)));
        }
    }
}

void reduce_scatter_block(const ReduceScatter *reduce_scatter, int32_t block, int32_t active) {
    if (block + 1 < reduce_scatter->outgoing.table->blocks)
        add_block(reduce_scatter, block + 1, active);
    start_block(reduce_scatter, block, active);
    if (block == 0)
        add_block(reduce_scatter, block, active);
}
