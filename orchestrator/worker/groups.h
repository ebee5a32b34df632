// The groups of ranks that a worker's roles talk in.
#pragma once

#include "base/memory.h"
#include "comm/counted.h"
#include "comm/world.h"
#include "orchestrator/spec/placement.h"

typedef struct {
    int32_t *ranks, count;
    int32_t *hosts; // of those ranks, or NULL
    Group *group;
    bool carries_tensors; // and not only a few numbers, which go between the hosts
} OpenGroup;

// Each is NULL where the worker has no part in it. Those with the same members are one group, since
// NCCL takes time and memory for each.
typedef struct {
    Group *along[ROLE_COUNT][MESH_AXES]; // its peers on each axis; on AXIS_DP only if trained or sharded
    Group *members[ROLE_COUNT];          // all of a trained role's pool
    Group *gradient[ROLE_COUNT];         // its peers on AXIS_DP again, for the bytes of the gradient alone
    Group *team[ROLE_COUNT]; // those of them that share its long micro-batches, where cp is above 1
    Group *sync; // the trainer's ranks and then the rollout's others; NULL if the two pools are the same
    VECTOR(OpenGroup) open;
    VECTOR(Group *) counted; // views of those
} Groups;

// All workers call it. It takes no device memory. `hosts` is by rank.
Groups groups_open(World *world, Device *device, const Placement *placement, const int32_t *hosts,
                   double time_limit);
// A rank's groups as a dry run needs them: they only know their sizes.
Groups groups_for_dry_run(const Placement *placement, int32_t rank);
// All workers call it. See group_connect.
void groups_connect(const Groups *groups, Traffic traffic);
// An estimate of what that takes on a GPU. `hosts` is by rank.
size_t groups_nccl_bytes(const Groups *groups, const int32_t *hosts, int32_t rank);
// Adds the bytes that this rank has sent since the last call.
void groups_collect_sent(const Groups *groups, int64_t sent_bytes[PURPOSE_COUNT]);
void groups_close(Groups *groups);

// The ranks of one of these groups that is not counted, by member.
const int32_t *groups_ranks(const Groups *groups, const Group *group);
