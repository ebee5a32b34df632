#include "reshard/placement.h"

#include "base/integers.h"
#include "base/memory.h"

#include <string.h>

int32_t pool_member(const Pool *pool, int32_t rank) {
    for (int32_t member = 0; member < pool->count; member++)
        if (pool->ranks[member] == rank)
            return member;
    return -1;
}

int32_t pool_shard(const Pool *pool, int32_t rank) {
    int32_t member = pool_member(pool, rank);
    return member < 0 ? -1 : mesh_shard(pool->mesh, member);
}

static size_t ranks_bytes(const Pool *pool) {
    return (size_t)pool->count * sizeof *pool->ranks;
}

bool pools_equal(const Pool *a, const Pool *b) {
    return a->count == b->count && (a->count == 0 || (meshes_cut_alike(a->mesh, b->mesh) &&
                                                      memcmp(a->ranks, b->ranks, ranks_bytes(a)) == 0));
}

bool pools_match(const Pool *a, const Pool *b) {
    if (a->count != b->count || a->count == 0)
        return a->count == b->count;
    int32_t end = 0;
    for (int32_t i = 0; i < a->count; i++)
        end = LARGER(end, a->ranks[i] + 1);
    bool *in_a = NEW(bool, end),
         same = meshes_cut_alike(a->mesh, b->mesh) && mesh_cp(a->mesh) == mesh_cp(b->mesh);
    for (int32_t i = 0; i < a->count; i++)
        in_a[a->ranks[i]] = true;
    for (int32_t i = 0; same && i < b->count; i++)
        same = b->ranks[i] < end && in_a[b->ranks[i]];
    free(in_a);
    return same;
}

Placement placement_clone(const Placement *placement) {
    Placement copy = *placement;
    for (Pool *pool = copy.pools; pool < copy.pools + MAX_ROLES; pool++)
        pool->ranks = pool->count > 0 ? CLONE(int32_t, pool->ranks, pool->count) : NULL;
    return copy;
}

void placement_free(Placement *placement) {
    for (int32_t role = 0; role < MAX_ROLES; role++)
        free(placement->pools[role].ranks);
    *placement = (Placement){0};
}

bool placement_equal(const Placement *a, const Placement *b) {
    for (int32_t role = 0; role < MAX_ROLES; role++) {
        const Pool *p = &a->pools[role], *q = &b->pools[role];
        if (!pools_equal(p, q) ||
            (p->count > 0 && (p->device != q->device || p->mesh.partitioned != q->mesh.partitioned ||
                              mesh_cp(p->mesh) != mesh_cp(q->mesh))))
            return false;
    }
    return a->workers == b->workers;
}

bool placements_match(const Placement *a, const Placement *b) {
    for (int32_t role = 0; role < MAX_ROLES; role++)
        if (!pools_match(&a->pools[role], &b->pools[role]) ||
            a->pools[role].mesh.partitioned != b->pools[role].mesh.partitioned)
            return false;
    return true;
}

void placement_pack(const Placement *placement, Buffer *out) {
    buffer_append(out, placement, sizeof *placement);
    for (const Pool *pool = placement->pools; pool < placement->pools + MAX_ROLES; pool++)
        if (pool->count > 0)
            buffer_append(out, pool->ranks, ranks_bytes(pool));
}

Placement placement_unpack(const void *bytes, size_t size) {
    Placement placement;
    size_t at = sizeof placement;
    REQUIRE(size >= at);
    memcpy(&placement, bytes, at);
    for (Pool *pool = placement.pools; pool < placement.pools + MAX_ROLES; pool++) {
        REQUIRE(at + ranks_bytes(pool) <= size);
        pool->ranks = CLONE(int32_t, (const char *)bytes + at, pool->count);
        at += ranks_bytes(pool);
    }
    return placement;
}
