// The groups of ranks that a worker's roles talk in.
#pragma once

#include "base/memory.h"
#include "comm/world.h"
#include "orchestrator/placement.h"

typedef struct {
    int32_t *ranks, count;
    Group *group;
} OpenGroup;

// Each is NULL where the worker has no part in it. Those with the same members are one group, since
// NCCL takes time and memory for each.
typedef struct {
    Group *shards[ROLE_COUNT];   // of this worker's replica
    Group *replicas[ROLE_COUNT]; // of its shard, for a role that is trained,
    Group *members[ROLE_COUNT];  // and all of that role's pool
    Group *sync; // the trainer's ranks and then the rollout's others; NULL if the two pools are the same
    VECTOR(OpenGroup) open;
} Groups;

// All workers call it.
Groups groups_open(World *world, Device *device, const Placement *placement, double time_limit);
void groups_close(Groups *groups);

// The ranks of one of these groups, by member.
const int32_t *groups_ranks(const Groups *groups, const Group *group);
