#include "model/fetched.h"

#include "model/owned_rows.h"

static Shards shards_like(const Shards *home, Mesh mesh) {
    return shards_create(home->device, home->table, mesh, home->member, home->dtype);
}

// A tied embedding is also the head, so it has a buffer to itself.
static void place_gathered(Shards *gathered, Arena *arena) {
    bool is_tied = param_find(gathered->table, gathered->table->blocks - 1, PARAM_HEAD) < 0;
    if (is_tied)
        shards_allocate_block(gathered, 0, arena);
    shards_overlay_blocks(gathered, is_tied ? 2 : 0, 2, arena);
    shards_overlay_blocks(gathered, 1, 2, arena);
}

FetchedWeights fetched_allocate(const Shards *home, bool is_on_host, Group *replicas, Arena *arena) {
    FetchedWeights fetched = {home};
    if (is_on_host) {
        fetched.landed = shards_like(home, home->mesh);
        shards_allocate(&fetched.landed, arena);
    }
    if (home->mesh.partitioned) {
        fetched.gathered = shards_like(home, mesh_partitioned(home->mesh, false));
        place_gathered(&fetched.gathered, arena);
        fetched.relays = relays_create(replicas);
    }
    return fetched;
}

void fetched_free(FetchedWeights *fetched) {
    shards_free(&fetched->landed);
    shards_free(&fetched->gathered);
    relays_free(&fetched->relays);
    *fetched = (FetchedWeights){0};
}

// A block is one run of memory, laid out alike at both ends.
static void start_from_host(FetchedWeights *fetched, int32_t block) {
    Device *device = fetched->home->device;
    int32_t first = fetched->home->table->block_starts[block];
    Arena dry_run = {0};
    shards_allocate_block(&fetched->landed, block, &dry_run);
    device->ops->fetch(device, fetched->landed.data[first], fetched->home->data[first], dry_run.used);
}

static void await_from_host(FetchedWeights *fetched, int32_t block) {
    if (!fetched->landed.data || fetched->has_landed)
        return;
    Device *device = fetched->home->device;
    if (block == 0)
        start_from_host(fetched, 0);
    device->ops->await_fetches(device);
    if (block + 1 < fetched->home->table->blocks)
        start_from_host(fetched, block + 1);
    else
        fetched->has_landed = true;
}

static void copy_own_rows(const Shards *whole, const Shards *own, int32_t replica, int32_t block) {
    VECTOR(BoxCopy) copies = {0};
    for (int32_t i = own->table->block_starts[block]; i < own->table->block_starts[block + 1]; i++) {
        int64_t size = box_size(shards_box(own, i));
        if (size > 0)
            PUSH(&copies, (BoxCopy){owned_rows(whole, i, replica).data, own->data[i], 1, size, size, size,
                                    own->dtype, own->dtype});
    }
    own->device->ops->copy_boxes(own->device, copies.items, (int32_t)copies.count);
    free(copies.items);
}

// The exchange comes after the copy, so its `finish` settles all rows: see Matmul.b_is_settled.
static void start_gather(FetchedWeights *fetched, int32_t block) {
    await_from_host(fetched, block);
    copy_own_rows(&fetched->gathered, fetched->landed.data ? &fetched->landed : fetched->home,
                  fetched->relays.group->member, block);
    all_gather_block(&fetched->gathered, &fetched->relays, block);
}

static void finish_gather(const FetchedWeights *fetched) {
    fetched->relays.group->ops->finish(fetched->relays.group);
}

static bool gathers(const FetchedWeights *fetched) {
    return fetched && fetched->gathered.data;
}

void fetched_await(FetchedWeights *fetched, int32_t block) {
    if (!gathers(fetched)) {
        if (fetched)
            await_from_host(fetched, block);
        return;
    }
    if (block == 0)
        start_gather(fetched, 0);
    finish_gather(fetched);
    if (block + 1 < fetched->home->table->blocks)
        start_gather(fetched, block + 1);
}

void fetched_skip_forward(FetchedWeights *fetched) {
    for (int32_t block = 0; gathers(fetched) && block < fetched->home->table->blocks; block++)
        fetched_await(fetched, block);
}

// The forward pass has left the last two blocks, and the embedding's gradient needs no weights.
void fetched_begin_backward(FetchedWeights *fetched, int32_t block) {
    if (gathers(fetched) && block > 1 && block < fetched->home->table->blocks - 1)
        start_gather(fetched, block - 1);
}

void fetched_end_backward(FetchedWeights *fetched) {
    if (gathers(fetched))
        finish_gather(fetched);
}
