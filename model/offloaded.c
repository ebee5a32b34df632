#include "model/offloaded.h"

OffloadedWeights offloaded_allocate(const Shards *home, Arena *arena) {
    OffloadedWeights offloaded = {
        home, shards_create(home->device, home->table, home->mesh, home->member, home->dtype)};
    shards_allocate(&offloaded.weights, arena);
    return offloaded;
}

void offloaded_free(OffloadedWeights *offloaded) {
    shards_free(&offloaded->weights);
}

// A block is one run of memory, laid out alike at both ends.
static void fetch_block(OffloadedWeights *offloaded, int32_t block) {
    Device *device = offloaded->weights.device;
    int32_t first = offloaded->weights.table->block_starts[block];
    Arena dry_run = {0};
    shards_allocate_block(&offloaded->weights, block, &dry_run);
    device->ops->fetch(device, offloaded->weights.data[first], offloaded->home->data[first], dry_run.used);
}

void offloaded_await(OffloadedWeights *offloaded, int32_t block) {
    if (!offloaded || offloaded->has_arrived)
        return;
    Device *device = offloaded->weights.device;
    if (block == 0)
        fetch_block(offloaded, 0);
    device->ops->await_fetches(device);
    if (block + 1 < offloaded->weights.table->blocks)
        fetch_block(offloaded, block + 1);
    else
        offloaded->has_arrived = true;
}
