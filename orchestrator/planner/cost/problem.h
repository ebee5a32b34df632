// A job as the cost model sees it: plain figures, with no weights or devices behind them.
#pragma once

#include "model/architecture.h"
#include "orchestrator/spec/placement.h"
#include "reshard/cluster.h"
#include "reshard/transition/role_sets.h"

enum { MAX_SIZES = 4 }; // the most divisors that a model's leaves have

// Tokens in a step's samples.
typedef struct {
    double prompt;                     // the mean
    double mean, mean_square, longest; // of completions
} Lengths;

// Completions of this mean, spread as a model's usually are, and cut at `limit`.
Lengths lengths_typical(double prompt, double mean, double limit, int32_t samples);

// The tokens of a prompt that its samples share: all but the last.
static inline double lengths_prefix(Lengths lengths) {
    return lengths.prompt > 1 ? lengths.prompt - 1 : 0;
}

// The keys that all of one sample's tokens attend to.
static inline double lengths_pairs(Lengths lengths) {
    return lengths.mean * lengths.prompt + lengths.mean_square / 2;
}

typedef struct {
    int32_t prompts, group;
    int32_t micro_tokens, updates, epochs;
    Lengths lengths;
    double env_seconds; // to score one sample
    int32_t env_workers;
    bool overlaps; // samplers go on while the others learn, if they have ranks of their own
    double inert;  // the share of samples that have no gradient, and that learners skip
} Workload;

// The KV entries that sampling one group reads. Its samples run side by side, so all but the first find
// the prompt's in the device's cache.
static inline double workload_group_kv(const Workload *work) {
    return work->lengths.prompt * work->lengths.mean + work->group * work->lengths.mean_square / 2;
}

// Bytes on one device.
typedef struct {
    double fixed;
    double divided;    // among the replicas
    double among_team; // by context parallelism
    double spared;     // by a replica that has no other
} DeviceBytes;

static inline double bytes_at(DeviceBytes bytes, Pool pool) {
    return bytes.fixed + bytes.divided / pool.mesh.dp + bytes.among_team / mesh_cp(pool.mesh) -
           (pool.mesh.dp == 1 ? bytes.spared : 0);
}

// One way to cut a role's replicas, with the memory that a dry run found for it.
typedef struct {
    Mesh mesh;
    DeviceBytes lasting;       // weights and optimizer state
    DeviceBytes working, lean; // at full speed, and at the least: recomputing, or with the fewest KV pages
    double sequence_bytes;     // a sampler's, beyond `lean`, for each sequence that runs at once,
    double kv_bytes;           // and the pages that it would like for each
    DeviceBytes movable;       // the part of `lasting` that can be offloaded
} ReplicaSize;

// All zeros for a role that the job does not need.
typedef struct {
    const ModelConfig *config;
    const ParamTable *table;
    const ParamTable *adapters; // if not NULL, only these are trained or synced
    double recomputed;          // the share of its layers that the job fixes, if it does
    bool must_offload;
    bool has_byte_moments;
    bool scores_first;            // a learner that makes a forward pass of its own before it learns
    int32_t gate_samples;         // that a scorer also draws for each prompt
    bool is_idle;                 // in a step: a sampler that only evaluates
    ReplicaSize sizes[MAX_SIZES]; // the smallest first
    // The same in a partitioned pool: beside a sampler that holds the weights whole, and where it gathers
    // them.
    ReplicaSize beside_sampler[MAX_SIZES], gathering[MAX_SIZES];
    int32_t size_count;
    bool keeps_size;            // that it has in the plain placement
    bool may_shard, must_shard; // its weights, if it has several replicas
    int32_t fixed_cp, most_cp;  // 0 unless the job names one, and 0 unless the planner may choose
} RoleProfile;

// The size of what has gradients and moments, over that of the weights.
static inline double learning_share(const RoleProfile *profile) {
    return profile->adapters ? (double)profile->adapters->elements / (double)profile->table->elements : 1;
}

// NULL if the role may not be cut like that.
const ReplicaSize *replica_size(const RoleProfile *profile, Mesh mesh);
// With the memory that it takes in a pool that may be partitioned.
const ReplicaSize *replica_memory(const RoleProfile *profile, Mesh mesh, bool gathers);

// What a run has learned: the logarithms of measured times over predicted ones. All zeros is nothing.
typedef struct {
    double roles[ROLE_COUNT];
    double sizes[ROLE_COUNT][2]
                [MAX_SIZES]; // by whether it is partitioned; a role's error is the sum of the two
    double sync, move;
    int32_t steps;                                        // in this placement
    int32_t timed[ROLE_COUNT], timed_at_size[ROLE_COUNT]; // steps that showed a role's time
} Corrections;

typedef struct {
    Cluster cluster;
    Placement plain;               // from placement_make: it settles the workers and the devices,
    bool keeps_ranks, keeps_order; // and perhaps each pool's ranks
    Workload work;
    RoleProfile roles[ROLE_COUNT];
    WeightSharing sharing;
    int32_t most_sequences; // that a sampler runs at once
    double queued_groups;   // that all samplers together make room for
    double least_kv_tokens; // which the sampler's lean memory includes
    bool grows_kv;          // to the memory that is left
    double sync_bytes;      // of buckets, where sampler and trainer differ in layout
    bool uses_nccl;         // on its GPUs
    Corrections corrections;
} Problem;

// Of its cluster and its plain placement.
void problem_free(Problem *problem);

// Whether the job lets the role's pool have that mesh.
bool problem_allows(const Problem *problem, Role role, Mesh mesh);

// [ranks] The caller frees them.
static inline RoleSet *problem_roles(const Problem *problem, const Placement *placement) {
    return roles_by_rank(placement, problem->sharing, problem->cluster.ranks.count);
}
