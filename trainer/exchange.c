#include "trainer/exchange.h"

#include "base/memory.h"

// Gives the same memory to blocks first, first + step, and so on.
static void overlay_blocks(Shards *shards, int32_t first, int32_t step, Arena *arena) {
    const Arena start = *arena;
    for (int32_t block = first; block < shards->table->blocks; block += step) {
        Arena same = start;
        shards_place_block(shards, block, &same);
        arena->used = LARGER(arena->used, same.used);
    }
}

Exchange exchange_place(const Optimizer *optimizer, Arena *arena) {
    const Shards *weights = optimizer->weights;
    const Group *group = optimizer->group;
    Exchange exchange = {.optimizer = optimizer,
                         .outgoing = shards_create(weights->device, weights->table, weights->mesh,
                                                   weights->member, weights->dtype),
                         .inboxes = NEW(Shards, group->size)};
    overlay_blocks(&exchange.outgoing, 0, 2, arena);
    overlay_blocks(&exchange.outgoing, 1, 2, arena);
    for (int32_t peer = 0; peer < group->size; peer++) {
        if (peer == group->member)
            continue;
        exchange.inboxes[peer] = shards_create(weights->device, weights->table, optimizer->gradient.mesh,
                                               weights->member, weights->dtype);
        overlay_blocks(&exchange.inboxes[peer], 0, 1, arena);
    }
    return exchange;
}

void exchange_free(Exchange *exchange) {
    for (int32_t peer = 0; peer < exchange->optimizer->group->size; peer++)
        shards_free(&exchange->inboxes[peer]);
    free(exchange->inboxes);
    shards_free(&exchange->outgoing);
}

static void start_block(const Exchange *exchange, int32_t block, int32_t active) {
    Group *group = exchange->optimizer->group;
    const ParamTable *table = exchange->outgoing.table;
    VECTOR(Transfer) transfers = {0};
    for (int32_t i = table->block_starts[block]; i < table->block_starts[block + 1]; i++) {
        size_t my_bytes = owned_rows(&exchange->outgoing, i, group->member).bytes;
        for (int32_t peer = 0; peer < group->size; peer++) {
            if (peer == group->member)
                continue;
            Transfer theirs = owned_rows(&exchange->outgoing, i, peer);
            if (group->member < active)
                PUSH(&transfers, (Transfer){peer, true, theirs.data, theirs.bytes});
            if (peer < active)
                PUSH(&transfers, (Transfer){peer, false, exchange->inboxes[peer].data[i], my_bytes});
        }
    }
    group->ops->start(group, transfers.items, (int32_t)transfers.count);
    free(transfers.items);
}

static void add_block(const Exchange *exchange, int32_t block, int32_t active) {
    Group *group = exchange->optimizer->group;
    const Shards *sum = &exchange->optimizer->gradient;
    group->ops->finish(group);
    for (int32_t i = sum->table->block_starts[block]; i < sum->table->block_starts[block + 1]; i++) {
        for (int32_t peer = 0; peer < active; peer++) {
            const void *part = peer == group->member ? owned_rows(&exchange->outgoing, i, peer).data
                                                     : exchange->inboxes[peer].data[i];
            sum->device->ops->accumulate(sum->device, sum->data[i], part, box_size(shards_box(sum, i)));
        }
    }
}

void exchange_block(const Exchange *exchange, int32_t block, int32_t active) {
    if (block + 1 < exchange->outgoing.table->blocks)
        add_block(exchange, block + 1, active);
    start_block(exchange, block, active);
    if (block == 0)
        add_block(exchange, block, active);
}
