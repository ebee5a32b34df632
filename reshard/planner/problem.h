// A job as the planner sees it: plain figures, with no roles or devices behind them.
#pragma once

#include "model/box.h"
#include "reshard/cluster.h"

enum { MAX_PARTS = 8, MAX_SIZES = 8 };

// Tokens in a step's samples.
typedef struct {
    double prompt;                     // the mean
    double mean, mean_square, longest; // of completions
} Lengths;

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

// The cached keys that sampling one group reads. Its samples run side by side, so all but the first find
// the prompt's in the device's cache.
static inline double workload_group_keys(const Workload *work) {
    return work->lengths.prompt * work->lengths.mean + work->group * work->lengths.mean_square / 2;
}

// Bytes on one device: `divided` is shared out among the replicas.
typedef struct {
    double fixed, divided;
} Demand;

// One TP that a role may have, with the memory that a dry run found for it.
typedef struct {
    int32_t tp;
    Demand lasting;        // weights and optimizer state
    Demand working, lean;  // at full speed, and at the least: recomputing, or with the fewest KV pages
    double sequence_bytes; // a sampler's, beyond `lean`, for each sequence that runs at once,
    double kv_bytes;       // and the pages that it would like for each
    double correction;     // measured time over predicted; 0 until this TP has run
    Demand movable;        // the part of `lasting` that can be offloaded
} Size;

typedef enum { PART_ABSENT, PART_SAMPLES, PART_SCORES, PART_LEARNS } PartTask;

// The members of a layout, in order.
typedef struct {
    int32_t tp, count;
    const int32_t *ranks;
} Team;

// A role.
typedef struct {
    PartTask task;
    const ModelConfig *config;
    const ParamTable *table;
    const ParamTable *adapters; // if not NULL, only these are trained or synced
    bool borrows;   // the weights of the policy, or else of the sampler, on a rank that holds the same shard
    int32_t leaves; // of a sharded sum, or 0 for as many as there are shards
    double recomputed; // the share of its layers that the job fixes, if it does
    bool must_offload;
    bool has_byte_moments;
    bool scores_first;     // a learner that makes a forward pass of its own before it learns
    int32_t gate_samples;  // that a scorer also draws for each prompt
    bool is_idle;          // in a step: a sampler that only evaluates
    Size sizes[MAX_SIZES]; // by rising TP
    int32_t size_count;
    Team pinned;       // what the job fixes: the TP unless it is 0, and the ranks unless there are none
    double correction; // measured time over predicted, at any TP
} Part;

typedef struct {
    Cluster cluster;
    int32_t workers; // each of the ranks below this gets a role
    Workload work;
    Part parts[MAX_PARTS];
    int32_t sampler, policy; // the part that samples, and the learner whose weights it takes
    int32_t most_sequences;  // that a sampler runs at once
    double queued_groups;    // that all samplers together make room for
    double least_kv_tokens;  // which the sampler's lean memory includes
    bool grows_kv;           // to the memory that is left
    double sync_bytes;       // of buckets, where sampler and policy differ in layout
    int32_t linked_gpus;     // that NCCL connects directly within a host; 0 on CPUs
    bool keeps_order;        // of pinned ranks
    double sync_correction, move_correction;
} Problem;

// A team for each part, and an empty one for each that is absent. It owns no memory.
typedef struct {
    Team teams[MAX_PARTS];
} Lineup;

static inline Mesh team_mesh(Team team) {
    return (Mesh){.tp = team.tp, .dp = team.count / team.tp};
}

static inline double bytes_at(Demand bytes, Team team) {
    return bytes.fixed + bytes.divided * team.tp / team.count;
}

// The size of what has gradients and moments, over that of the weights.
static inline double learning_share(const Part *part) {
    return part->adapters ? (double)part->adapters->elements / (double)part->table->elements : 1;
}

// NULL if the part may not have that TP.
static inline const Size *part_size(const Part *part, int32_t tp) {
    for (int32_t i = 0; i < part->size_count; i++)
        if (part->sizes[i].tp == tp)
            return &part->sizes[i];
    return NULL;
}

// A copy with ranks of its own, which lineup_free releases.
Lineup lineup_clone(const Lineup *lineup);
void lineup_free(Lineup *lineup);
bool teams_equal(Team a, Team b);
// Whether every part has the same TP on the same ranks, in any order.
bool lineups_match(const Lineup *a, const Lineup *b);

// Completions of this mean, spread as a model's usually are, and cut at `limit`.
Lengths lengths_typical(double prompt, double mean, double limit, int32_t samples);
