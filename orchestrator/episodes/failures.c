#include "orchestrator/episodes/failures.h"

#include "base/log.h"
#include "orchestrator/store/failure_log.h"
#include "trainer/advantages.h"

#include <math.h>
#include <string.h>

// A message must have room for the cause and for two paths.
enum { CAUSE_BYTES = 400, TEXT_BYTES = 1 << 16 };

// `size` neighbours are compared with each other.
static void give_lowest(EpisodeBatch *batch, int32_t size) {
    for (int32_t first = 0; first < batch->count; first += size) {
        Episode *episodes = batch->episodes + first;
        double lowest = 0;
        for (int32_t i = 0; i < size; i++)
            if (!episodes[i].unscored && !batch_scores(batch, first + i)->failed)
                lowest = fmin(lowest, episodes[i].reward);
        for (int32_t i = 0; i < size; i++) {
            if (!batch_scores(batch, first + i)->failed)
                continue;
            episodes[i].reward = lowest;
            episodes[i].unscored = false;
            episodes[i].ranks_last = true;
        }
    }
}

void failures_settle(EpisodeBatch *batch) {
    const Job *job = batch->job;
    if (job->env.on_failure == JOB_FAILURE_LOWEST)
        give_lowest(batch, advantage_compares_in_groups(&job->algorithm) ? batch->group : batch->count);
}

// `ignore` is about learning: a mean that left failures out would be flattered.
void failures_settle_measured(EpisodeBatch *batch) {
    if (batch->job->env.on_failure != JOB_FAILURE_ZERO)
        give_lowest(batch, batch->count);
}

Error failures_keep(const PromptGroup *group, int32_t sample, int32_t reward, int32_t step) {
    const Scores *scores = &group->scores[sample];
    const RewardResult *result = &scores->results[reward];
    const Prompt *prompt = &group->prompt;
    Error cause;
    json_t *brief = scores_excerpt(result->cause, strlen(result->cause), CAUSE_BYTES);
    error_format(&cause, "%s", brief ? json_string_value(brief) : result->cause);
    json_decref(brief);
    prompts_blame(group->source, group->position, &cause);
    Buffer completion = prompt_group_completion(group, sample);
    const char *path = failure_log_append(json_pack(
        "{s:i, s:s, s:o?, s:O?, s:o?, s:o?, s:o?}", "step", step, "reward",
        group->source->job->env.rewards.items[reward].name, "cause", json_string(cause.message), "traceback",
        result->traceback, "prompt", scores_excerpt(prompt->text, strlen(prompt->text), TEXT_BYTES), "answer",
        prompt->answer ? scores_excerpt(prompt->answer, strlen(prompt->answer), TEXT_BYTES) : NULL,
        "completion", scores_excerpt(buffer_text(&completion), completion.size, TEXT_BYTES)));
    buffer_free(&completion);
    if (path)
        error_format(&cause, "%s (the sample%s in %s)", cause.message,
                     result->traceback ? " and the traceback are" : " is", path);
    return cause;
}

// Of one reward.
typedef struct {
    int32_t asked, failed;    // samples
    int32_t prompts;          // with a failure
    const PromptGroup *group; // of the first failure,
    int32_t sample;           // and its place there
} Failures;

static Failures count_failures(PromptGroup *const *groups, size_t count, int32_t reward) {
    Failures failures = {0};
    for (size_t at = 0; at < count; at++) {
        int32_t before = failures.failed;
        for (int32_t i = 0; i < groups[at]->count; i++) {
            RewardStatus kind = groups[at]->scores[i].results[reward].kind;
            failures.asked += kind != RESULT_EXCLUDED;
            if (kind == RESULT_FAILED && failures.failed++ == 0) {
                failures.group = groups[at];
                failures.sample = i;
            }
        }
        failures.prompts += failures.failed > before;
    }
    return failures;
}

static Failures failures_of(const EpisodeBatch *batch, int32_t reward) {
    return count_failures(batch->groups, (size_t)batch->prompt_count, reward);
}

// `samples` says what they are, and `result` what comes of it.
static Error describe(Failures failures, int32_t reward, int32_t step, const char *samples,
                      const char *result) {
    Error text = failures_keep(failures.group, failures.sample, reward, step);
    error_prepend(&text, "step %d: the reward %s failed for %d of %d %s%s. The first", step,
                  failures.group->source->job->env.rewards.items[reward].name, failures.failed,
                  failures.asked, samples, result);
    return text;
}

static void warn(Failures failures, int32_t reward, int32_t step, const char *samples, const char *result) {
    if (failures.failed == 0)
        return;
    log_warning("%s", describe(failures, reward, step, samples, result).message);
}

static void check_reward(const EpisodeBatch *batch, int32_t reward, int32_t step) {
    const JobEnv *env = &batch->job->env;
    Failures failures = failures_of(batch, reward);
    bool evaluates = batch->source->use == PROMPTS_EVAL;
    const char *samples = evaluates ? "held-out samples" : "samples";
    // A step may have just one prompt of a rare source, and one bad row is no broken reward.
    if (failures.failed > env->max_failure_rate * (failures.prompts > 1 ? failures.asked : batch->count)) {
        fatal("%s",
              describe(failures, reward, step, samples, ", which is over env.max_failure_rate").message);
    }
    warn(failures, reward, step, samples,
         env->on_failure == JOB_FAILURE_ZERO                   ? ", which get 0"
         : env->on_failure == JOB_FAILURE_IGNORE && !evaluates ? ", which are left out"
                                                               : ", which get the lowest total");
    warn(count_failures(batch->dropped_failures.items, batch->dropped_failures.count, reward), reward, step,
         "samples", " in groups that were then dropped");
}

void failures_check(const EpisodeBatch *batch, int32_t step) {
    for (int32_t reward = 0; reward < batch->job->env.rewards.count; reward++)
        check_reward(batch, reward, step);
}

void failures_warn(const EpisodeBatch *batch, int32_t step, const char *samples) {
    for (int32_t reward = 0; reward < batch->job->env.rewards.count; reward++)
        warn(failures_of(batch, reward), reward, step, samples, "");
}

int32_t failures_count(const EpisodeBatch *batch, int32_t reward) {
    return failures_of(batch, reward).failed;
}
