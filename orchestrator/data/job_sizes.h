// What every rank must know of a job beyond its file. Rank 0 works it out from the data.
#pragma once

#include "orchestrator/data/prompt_set.h"
#include "orchestrator/spec/placement.h"

typedef struct {
    int32_t env_workers;
    int32_t longest_prompt;
    int32_t longest_scored_prompt; // without those that are only sampled, in an evaluation
    bool has_observations;         // environments add to the prompts, so those of a group may differ
    int32_t eval_prompts;
    int32_t micro_tokens;
    int32_t reward_tokens; // the most of a text that the reward model reads
    double epochs_a_step;  // 0 for a task, whose prompts have no end
    uint64_t data_hash;
} JobSizes;

// Where a rank runs.
typedef struct {
    char host[256];
    int32_t pid;
} Process;

// `auto` is a GPU if there is one.
DeviceKind job_device_kind(JobDevice wanted);

bool job_sizes_make(JobSizes *sizes, const Prompts *train, const Prompts *eval, DeviceKind trainer,
                    int32_t ranks, Error *error);

// The most that a prompt of so many tokens may grow to with an environment's observation.
int32_t job_sizes_observed_length(const Prompts *source, int32_t tokens);

// The largest figure that may stand for the tokens of the longest prompt: it leads to the same micro-batches
// and to little more memory.
int32_t job_sizes_longest_allowed(const Job *job, const Assets *assets, int32_t longest_prompt);

// The longest text that a role meets, and the longest episode that it scores or trains on.
int32_t job_sizes_length(const JobSizes *sizes, const Job *job, Role role);
int32_t job_sizes_scored_length(const JobSizes *sizes, const Job *job, Role role);

// Environment worker i lives on rank i mod ranks.
int32_t job_sizes_env_workers_on(int32_t workers, int32_t rank, int32_t ranks);
