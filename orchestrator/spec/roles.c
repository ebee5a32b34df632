#include "orchestrator/spec/roles.h"

#define AT(field) offsetof(Job, field)

static bool has_kl_term(const Job *job) {
    return job->algorithm.kl > 0;
}

static bool has_gae(const Job *job) {
    return job->algorithm.advantage == ADVANTAGE_GAE;
}

static bool distills(const Job *job) {
    return job->algorithm.advantage == ADVANTAGE_TEACHER;
}

static bool names_reward_model(const Job *job) {
    return job_role_model(job, ROLE_REWARD_MODEL) != NULL;
}

const char *const role_names[] = {"rollout", "reference",    "trainer", "critic",
                                  "teacher", "reward_model", NULL};

const RoleSpec role_table[ROLE_COUNT] = {
    [ROLE_ROLLOUT] = {KIND_SAMPLER, MODEL_POLICY, .tp_at = AT(rollout.tp), .samples_at = AT(rollout.group)},
    [ROLE_REFERENCE] = {KIND_SCORER, MODEL_LANGUAGE, has_kl_term, "set algorithm.kl above 0",
                        .tp_at = AT(reference.tp), .model_at = AT(reference.model),
                        .offload_at = AT(reference.offload)},
    [ROLE_TRAINER] = {KIND_LEARNER, MODEL_POLICY, .tp_at = AT(trainer.tp), .model_at = AT(model),
                      .offload_at = AT(trainer.offload)},
    [ROLE_CRITIC] = {KIND_LEARNER, MODEL_VALUE, has_gae, "set `algorithm.name: ppo`", .tp_at = AT(critic.tp),
                     .model_at = AT(critic.model), .offload_at = AT(trainer.offload)},
    [ROLE_TEACHER] = {KIND_SCORER, MODEL_LANGUAGE, distills, "set `algorithm.name: distill`",
                      .tp_at = AT(teacher.tp), .model_at = AT(teacher.model),
                      .samples_at = AT(teacher.gate_samples)},
    [ROLE_REWARD_MODEL] = {KIND_SCORER, MODEL_CLASSIFIER, names_reward_model, .tp_at = AT(reward_model.tp),
                           .model_at = AT(reward_model.model)},
};

static int32_t count_at(const Job *job, size_t offset) {
    return offset ? *(const int32_t *)((const char *)job + offset) : 0;
}

bool job_needs_role(const Job *job, Role role) {
    return !role_table[role].is_needed || role_table[role].is_needed(job);
}

int32_t job_role_cp(const Job *job, Role role) {
    return role_is_trained(role) ? job->trainer.cp : 1;
}

int32_t job_role_tp(const Job *job, Role role) {
    return count_at(job, role_table[role].tp_at);
}

int32_t job_role_offload(const Job *job, Role role) {
    return count_at(job, role_table[role].offload_at);
}

int32_t job_role_samples(const Job *job, Role role) {
    return count_at(job, role_table[role].samples_at);
}

const JobModel *job_role_model(const Job *job, Role role) {
    const JobModel *model = (const JobModel *)((const char *)job + role_table[role].model_at);
    return role_table[role].model_at && (model->name || model->config) ? model : NULL;
}

bool job_needs_env_rewards(const Job *job) {
    return job_learns_from_rewards(job) && !job_needs_role(job, ROLE_REWARD_MODEL);
}
