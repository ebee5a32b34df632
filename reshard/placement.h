// Which ranks hold which roles, and in which mesh. Roles are only numbers here: orchestrator/spec/roles.h
// names them.
#pragma once

#include "base/buffer.h"
#include "kernels/device.h"
#include "model/mesh.h"

enum { MAX_ROLES = 8 };

// Member m of the mesh is ranks[m]. A role that the job does not need has no members.
typedef struct {
    Mesh mesh; // partitioned if the role has sharded weights
    int32_t *ranks;
    int32_t count; // the mesh's members
    DeviceKind device;
} Pool;

typedef struct {
    Pool pools[MAX_ROLES];
    int32_t workers; // ranks 0 to workers - 1 each hold a role; the rest are spares
} Placement;

// The rank's member of a pool, or -1.
int32_t pool_member(const Pool *pool, int32_t rank);
// Its shard of a replica, or -1.
int32_t pool_shard(const Pool *pool, int32_t rank);
// Whether each member is the same rank, with the same shard. It and the next ignore `partitioned`.
bool pools_equal(const Pool *a, const Pool *b);
// Whether they are the same mesh on the same ranks, in any order.
bool pools_match(const Pool *a, const Pool *b);

Placement placement_clone(const Placement *placement);
void placement_free(Placement *placement);
bool placement_equal(const Placement *a, const Placement *b);
// Whether all pools match, and are partitioned alike.
bool placements_match(const Placement *a, const Placement *b);

// Appends bytes that only the same build can read.
void placement_pack(const Placement *placement, Buffer *out);
Placement placement_unpack(const void *bytes, size_t size);
