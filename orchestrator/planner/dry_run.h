// A worker's own memory planning, run with no device and no other rank.
#pragma once

#include "orchestrator/worker/memory_plan.h"
#include "reshard/cluster.h"
#include "reshard/transition/role_sets.h"

// What a plan is made for.
typedef struct {
    const Job *job;
    const Assets *assets;
    const JobSizes *sizes;
    const Placement *plain; // from placement_make: it settles the workers and each pool's device
} PlannerInput;

// What a rank that held these roles alone, all in one mesh, would take with no limit on memory.
bool dry_run_alone(MemoryPlan *plan, PlannerInput input, RoleSet roles, Mesh mesh, Error *error);

// A placement on a cluster, as its workers would plan it.
typedef struct {
    size_t role_bytes[ROLE_COUNT];  // the most that a rank of each pool takes
    size_t bytes, lasting_bytes;    // of the rank that takes most
    size_t overhead_bytes;          // and what that takes besides,
    size_t nccl_bytes;              // with this much for NCCL
    int64_t kv_tokens;              // the fewest of any sampler
    size_t host_bytes;              // the most that a rank offloads
    int32_t recomputed[ROLE_COUNT]; // the most layers, on any rank
    bool offloads[ROLE_COUNT];      // on any rank
    double excess;                  // the most that a rank lacks, or 0,
    int32_t neediest_rank;          // that rank,
    bool lacks_host;                // and whether it fits its device but not its host
} Occupancy;

Occupancy dry_run_placement(PlannerInput input, const Placement *placement, const Cluster *cluster);
