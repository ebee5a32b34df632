// The role table. A role is a model at a task, on a pool of ranks. Placements, memory, the planner, model
// files and checkpoints go by a role's row.
#pragma once

#include "orchestrator/spec/job.h"

typedef enum {
    ROLE_ROLLOUT,
    ROLE_REFERENCE,
    ROLE_TRAINER,
    ROLE_CRITIC,
    ROLE_TEACHER,
    ROLE_REWARD_MODEL,
    ROLE_COUNT
} Role;

typedef enum { KIND_SAMPLER, KIND_SCORER, KIND_LEARNER } RoleKind;

typedef enum {
    MODEL_POLICY,     // the weights that are being trained, with LoRA's adapters
    MODEL_LANGUAGE,   // a language model that reads the policy's ids; by default the job's, as it began
    MODEL_VALUE,      // the same with a value head
    MODEL_CLASSIFIER, // a sequence classifier, which reads text with a tokenizer of its own
} RoleModel;

typedef struct {
    RoleKind kind;
    RoleModel model;
    bool (*is_needed)(const Job *job); // NULL is always
    const char *needs;                 // how a job that names its model comes to use it
    // Where its settings lie in a Job, or 0 if it has no such setting.
    size_t tp_at, model_at, offload_at;
    size_t samples_at; // of a role that scores: how often it also samples each prompt
} RoleSpec;

extern const RoleSpec role_table[ROLE_COUNT];
extern const char *const role_names[]; // NULL ends it

static inline bool role_is_trained(Role role) {
    return role_table[role].kind == KIND_LEARNER;
}

static inline bool role_is_policy(Role role) {
    return role_table[role].model == MODEL_POLICY;
}

bool job_needs_role(const Job *job, Role role);
// Whether it learns from rewards, and has no reward model to give them.
bool job_needs_env_rewards(const Job *job);
// These settings may be JOB_AUTO.
int32_t job_role_cp(const Job *job, Role role);
int32_t job_role_tp(const Job *job, Role role);
int32_t job_role_offload(const Job *job, Role role);
// The model that the job names for the role, or NULL. The trainer's is the job's own.
const JobModel *job_role_model(const Job *job, Role role);
// The samples that it draws for each prompt of a step.
int32_t job_role_samples(const Job *job, Role role);
