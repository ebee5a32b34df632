#include "orchestrator/controller/reporting/passing.h"

#include "orchestrator/spec/roles.h"
#include <math.h>
#include <string.h>

// How much a reward says about being right.
typedef enum { SAYS_NOTHING, SAYS_FORM, SAYS_UNKNOWN, SAYS_RIGHTNESS } Relevance;

static bool mentions(const RewardSpec *reward, const char *const *words) {
    const char *function = reward->external.function ? reward->external.function : "";
    for (; *words; words++)
        if (strcasestr(reward->name, *words) || strcasestr(function, *words))
            return true;
    return false;
}

static Relevance relevance_of(const Job *job, const RewardSpec *reward) {
    for (int32_t i = 0; i < job->eval.pass_by.count; i++)
        if (strcmp(job->eval.pass_by.items[i], reward->name) == 0)
            return SAYS_RIGHTNESS;
    if (job->eval.pass_by.count > 0 || reward->type == REWARD_LENGTH || reward->weight < 0)
        return SAYS_NOTHING;
    if (reward_is_builtin(reward) && reward->type != REWARD_REGEX)
        return SAYS_RIGHTNESS;
    if (mentions(reward, (const char *[]){"format", "length", "penal", "punish", NULL}))
        return SAYS_FORM;
    if (mentions(reward, (const char *[]){"correct", "accura", NULL}))
        return SAYS_RIGHTNESS;
    return reward->type == REWARD_REGEX ? SAYS_FORM : SAYS_UNKNOWN;
}

// Values may be sums in single precision, where 0.7 + 0.2 + 0.1 must pass as 1.
static bool reaches(const Job *job, double value) {
    return value >= job->eval.pass_reward - 1e-6 * fabs(job->eval.pass_reward);
}

// Of the rewards that say most, and of those the heaviest.
typedef struct {
    Relevance relevance;
    double weight;
    bool passes; // each of them
} Ruling;

bool sample_passes(const Job *job, const Scores *scores, double total) {
    bool is_named = job->eval.pass_by.count > 0, has_abstained = false;
    if (scores->failed)
        return false;
    if (!is_named && job->eval.pass_reward > 1) // more than a built-in reward can give
        return reaches(job, total);
    Ruling best = {SAYS_NOTHING};
    for (int32_t i = 0; i < scores->count; i++) {
        const RewardSpec *reward = &job->env.rewards.items[i];
        const RewardResult *result = &scores->results[i];
        Ruling own = {relevance_of(job, reward), is_named ? 0 : reward->weight, reaches(job, result->value)};
        has_abstained |= result->kind == RESULT_NOT_APPLICABLE && own.relevance > SAYS_FORM;
        if (result->kind != RESULT_GIVEN || own.relevance == SAYS_NOTHING || own.relevance < best.relevance)
            continue;
        if (own.relevance > best.relevance || own.weight > best.weight)
            best = own;
        else if (own.weight == best.weight)
            best.passes &= own.passes;
    }
    if (best.relevance > SAYS_FORM)
        return best.passes;
    if (is_named || has_abstained)
        return false;
    return job_needs_role(job, ROLE_REWARD_MODEL) ? reaches(job, scores->model_score) : best.passes;
}
