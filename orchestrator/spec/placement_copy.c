#include "orchestrator/spec/placement_copy.h"

#include "base/memory.h"

#include <string.h>

Placement placement_clone(const Placement *placement) {
    Placement copy = *placement;
    for (Role role = 0; role < ROLE_COUNT; role++)
        copy.pools[role].ranks = CLONE(int32_t, placement->pools[role].ranks, placement->pools[role].count);
    return copy;
}

static size_t ranks_bytes(const Pool *pool) {
    return (size_t)pool->count * sizeof *pool->ranks;
}

bool placement_equal(const Placement *a, const Placement *b) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *p = &a->pools[role], *q = &b->pools[role];
        if (p->count != q->count)
            return false;
        if (p->count > 0 && (!meshes_cut_alike(p->mesh, q->mesh) || p->device != q->device ||
                             memcmp(p->ranks, q->ranks, ranks_bytes(p)) != 0))
            return false;
    }
    return a->max_tp == b->max_tp && a->workers == b->workers;
}

void placement_pack(const Placement *placement, Buffer *out) {
    buffer_append(out, placement, sizeof *placement);
    for (Role role = 0; role < ROLE_COUNT; role++)
        buffer_append(out, placement->pools[role].ranks, ranks_bytes(&placement->pools[role]));
}

Placement placement_unpack(const void *bytes, size_t size) {
    Placement placement;
    size_t at = sizeof placement;
    REQUIRE(size >= at);
    memcpy(&placement, bytes, at);
    for (Pool *pool = placement.pools; pool < placement.pools + ROLE_COUNT; pool++) {
        REQUIRE(at + ranks_bytes(pool) <= size);
        pool->ranks = CLONE(int32_t, (const char *)bytes + at, pool->count);
        at += ranks_bytes(pool);
    }
    return placement;
}
