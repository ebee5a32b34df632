#include "model/shards.h"

#include "base/memory.h"

Shards shards_create(Device *device, const ParamTable *table, Mesh mesh, int32_t member, Dtype dtype) {
    return (Shards){device, table, mesh, member, dtype, NEW(void *, table->count)};
}

void shards_free(Shards *shards) {
    free(shards->data);
    shards->data = NULL;
}

static size_t tensor_bytes(const Shards *shards, int32_t param) {
    int32_t kind = shards->table->params[param].kind;
    Box box = shards_box(shards, param);
    if (kind == PARAM_EMBEDDING || kind == PARAM_HEAD)
        box.rows = ROUND_UP(box.rows, HEAD_ROW_MULTIPLE);
    return (size_t)box_size(box) * dtype_size(shards->dtype);
}

void shards_allocate_block(Shards *shards, int32_t block, Arena *arena) {
    const ParamTable *table = shards->table;
    int32_t end = table->block_starts[block + 1];
    for (int32_t first = table->block_starts[block], next; first < end; first = next) {
        size_t bytes = tensor_bytes(shards, first);
        for (next = first + 1; next < end && table->params[next].is_fused; next++)
            bytes += tensor_bytes(shards, next);
        char *run = arena_take(arena, bytes);
        for (int32_t i = first; run && i < next; run += tensor_bytes(shards, i++))
            shards->data[i] = run;
    }
}

void shards_allocate(Shards *shards, Arena *arena) {
    for (int32_t block = 0; block < shards->table->blocks; block++)
        shards_allocate_block(shards, block, arena);
}

void shards_overlay_blocks(Shards *shards, int32_t first, int32_t step, Arena *arena) {
    const Arena start = *arena;
    for (int32_t block = first; block < shards->table->blocks; block += step) {
        Arena same = start;
        shards_allocate_block(shards, block, &same);
        arena->used = LARGER(arena->used, same.used);
    }
}

char *shards_allocate_on_host(Shards *shards) {
    Arena dry_run = {0};
    shards_allocate(shards, &dry_run);
    Arena arena = {NEW(char, dry_run.used), .capacity = dry_run.used};
    shards_allocate(shards, &arena);
    return arena.base;
}

void *shards_find(const Shards *shards, int32_t block, int32_t kind) {
    int32_t param = param_find(shards->table, block, kind);
    return param < 0 ? NULL : shards->data[param];
}

uint64_t shards_hash(const Shards *shards, TensorStats *stats) {
    REQUIRE(shards->dtype == DTYPE_F32 || dtype_size(shards->dtype) == 1);
    Device *device = shards->device;
    device->ops->fill(device, stats, 0, sizeof *stats);
    for (int32_t i = 0; i < shards->table->count; i++) {
        const Param *param = &shards->table->params[i];
        if (mesh_repeats(shards->mesh, shards->member, param))
            continue;
        Region region = box_region(shards_box(shards, i), param);
        if (shards->dtype == DTYPE_F32)
            device->ops->stats_hash(device, stats, shards->data[i], region);
        else
            device->ops->stats_hash_bytes(device, stats, shards->data[i], shards->dtype, region);
    }
    TensorStats total;
    device->ops->download(device, &total, stats, sizeof total);
    return total.hash;
}
