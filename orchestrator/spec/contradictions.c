// Rules look at values, never at whether a key was written, since a run's job.yaml writes them all.
#include "orchestrator/spec/contradictions.h"

#include "base/memory.h"
#include "orchestrator/spec/roles.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    bool applies;
    Contradiction contradiction;
} Rule;

static Contradiction first_of(const Rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rules[i].applies)
            return rules[i].contradiction;
    return (Contradiction){0};
}

static Contradiction unused(Role role) {
    Contradiction found = {role_names[role]};
    snprintf(found.reason, sizeof found.reason, "nothing would use the %s: %s, or remove it",
             role_names[role], role_table[role].needs);
    return found;
}

static Contradiction in_roles(const Job *job) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (job_role_model(job, role) && !job_needs_role(job, role))
            return unused(role);
    const Algorithm *a = &job->algorithm;
    bool has_teacher = job_needs_role(job, ROLE_TEACHER), has_gate = job->teacher.gate_samples > 0;
    const Rule rules[] = {
        {a->name == ALGORITHM_PPO && a->advantage != ADVANTAGE_GAE,
         {"algorithm.advantage",
          "ppo takes its advantages from a critic, so algorithm.advantage must be gae"}},
        {a->name == ALGORITHM_DISTILL && !has_teacher,
         {"algorithm.advantage", "distill learns from a teacher, so algorithm.advantage must be teacher"}},
        {(a->name == ALGORITHM_SFT) != (a->advantage == ADVANTAGE_ONE),
         {"algorithm.advantage", "sft, and only sft, imitates the data with `algorithm.advantage: one`"}},
        {has_teacher && !job_role_model(job, ROLE_TEACHER),
         {"algorithm.advantage", "teacher.model is required for distillation"}},
        {!has_teacher && has_gate, unused(ROLE_TEACHER)},
        {!job_needs_role(job, ROLE_CRITIC) && job->critic.warmup_steps > 0, unused(ROLE_CRITIC)},
        {has_gate && job->env.rewards.count == 0,
         {"teacher.gate_samples", "the teacher's gate needs env.rewards, to score the teacher's answers"}},
        {has_gate && job->rollout.group < 2,
         {"rollout.group", "prompts that fail the teacher's gate learn by comparing samples, so "
                           "rollout.group must be at least 2"}},
        {job_needs_role(job, ROLE_REWARD_MODEL) && !job_learns_from_rewards(job),
         {"reward_model", "this algorithm does not learn from rewards, so it has no use for a reward model"}},
        {job_needs_role(job, ROLE_REWARD_MODEL) && a->dynamic_sampling,
         {"algorithm.dynamic_sampling", "algorithm.dynamic_sampling drops groups before the reward model has "
                                        "scored them; set it to false"}},
    };
    return first_of(rules, LENGTH(rules));
}

static bool rewards_only_length(const Job *job) {
    for (int32_t i = 0; i < job->env.rewards.count; i++)
        if (job->env.rewards.items[i].type != REWARD_LENGTH)
            return false;
    return true;
}

static Contradiction in_advantage(const Job *job) {
    const Algorithm *a = &job->algorithm;
    bool is_discounted = a->advantage == ADVANTAGE_RETURN || a->advantage == ADVANTAGE_GAE;
    bool scales_by_rewards = a->advantage_scale == SCALE_BY_GROUP || a->advantage_scale == SCALE_BY_BATCH;
    bool imitates = a->advantage == ADVANTAGE_ONE || a->advantage == ADVANTAGE_TEACHER;
    const Rule rules[] = {
        {a->advantage == ADVANTAGE_LEAVE_ONE_OUT && job->rollout.group < 2,
         {"rollout.group", "a leave-one-out baseline is the mean of a group's other samples, so "
                           "rollout.group must be at least 2"}},
        {a->dynamic_sampling && job->rollout.group < 2,
         {"rollout.group", "algorithm.dynamic_sampling drops groups whose rewards are all equal, which is "
                           "every group of 1"}},
        {a->dynamic_sampling && imitates,
         {"algorithm.dynamic_sampling", "algorithm.dynamic_sampling drops groups whose rewards are all "
                                        "equal, but this algorithm learns from those too"}},
        {a->dynamic_sampling && rewards_only_length(job),
         {"env.rewards", "algorithm.dynamic_sampling needs a reward other than `length` to compare"}},
        {is_discounted && scales_by_rewards,
         {"algorithm.advantage_scale", "these advantages differ from token to token, so "
                                       "algorithm.advantage_scale must be whiten or none"}},
        {a->advantage == ADVANTAGE_ONE && a->advantage_scale != SCALE_NONE,
         {"algorithm.advantage_scale",
          "every advantage of sft is 1, so algorithm.advantage_scale must be none"}},
        {a->gamma != 1 && !is_discounted,
         {"algorithm.gamma", "algorithm.gamma discounts only the advantages `return` and `gae`"}},
        {a->lambda != 1 && a->advantage != ADVANTAGE_GAE,
         {"algorithm.lambda", "algorithm.lambda belongs to the advantage `gae`, which ppo uses"}},
        {a->kl > 0 && a->kl_in == KL_IN_REWARD && imitates,
         {"algorithm.kl_in", "this algorithm's advantages do not come from rewards, so algorithm.kl_in must "
                             "be loss"}},
    };
    return first_of(rules, LENGTH(rules));
}

static Contradiction in_loss(const Job *job) {
    const Algorithm *a = &job->algorithm;
    bool is_sft = a->name == ALGORITHM_SFT;
    const Rule rules[] = {
        {a->dual_clip > 0 && a->dual_clip <= 1,
         {"algorithm.dual_clip", "algorithm.dual_clip must be a number above 1, or 0 for none"}},
        {a->dual_clip > 0 && a->surrogate != SURROGATE_CLIPPED_RATIO,
         {"algorithm.dual_clip", "algorithm.dual_clip belongs to the surrogate `clipped_ratio`"}},
        {a->surrogate == SURROGATE_LIKELIHOOD && a->ratio != RATIO_TOKEN,
         {"algorithm.ratio",
          "the surrogate `likelihood` has no probability ratio for algorithm.ratio to choose"}},
        {a->kl_times_ratio && a->kl_in == KL_IN_REWARD,
         {"algorithm.kl_times_ratio", "algorithm.kl_times_ratio needs `algorithm.kl_in: loss`"}},
        {is_sft && (a->surrogate != SURROGATE_LIKELIHOOD || a->kl_times_ratio),
         {a->kl_times_ratio ? "algorithm.kl_times_ratio" : "algorithm.surrogate",
          "sft samples nothing, so its loss cannot hold a ratio to the sampler's probabilities"}},
        {!is_sft && job->data.completion_key,
         {"data.completion_key", "only sft trains on the completions of data.completion_key"}},
        {is_sft && job->rollout.group != 1,
         {"rollout.group", "sft has one completion for each prompt, so rollout.group must be 1"}},
        {is_sft && job->rollout.max_lag > 0,
         {"rollout.max_lag", "sft samples nothing, so rollout.max_lag must be 0"}},
        {is_sft && job->rollout.temperature != 1,
         {"rollout.temperature", "rollout.temperature would divide the logits that sft trains; "
                                 "eval.temperature is for its evaluations"}},
    };
    return first_of(rules, LENGTH(rules));
}

static bool has_reward(const Job *job, const char *name) {
    bool found = false;
    for (int32_t i = 0; i < job->env.rewards.count; i++)
        found |= strcmp(job->env.rewards.items[i].name, name) == 0;
    for (int32_t i = 0; i < job->env.tools.count; i++) // whose reward need not be listed
        found |= job->env.tools.items[i].type == TOOL_ENVIRONMENT && strcmp(name, "environment") == 0;
    return found;
}

static Contradiction in_evaluation(const Job *job) {
    Contradiction found = {0};
    for (int32_t i = 0; !found.key && i < job->eval.pass_by.count; i++) {
        if (has_reward(job, job->eval.pass_by.items[i]))
            continue;
        found.key = "eval.pass_by";
        snprintf(found.reason, sizeof found.reason,
                 "eval.pass_by has \"%.100s\", which is not the name of any of env.rewards",
                 job->eval.pass_by.items[i]);
    }
    return found;
}

Contradiction find_contradiction(const Job *job) {
    Contradiction found = in_evaluation(job);
    if (!found.key)
        found = in_roles(job);
    if (!found.key)
        found = in_advantage(job);
    return found.key ? found : in_loss(job);
}
