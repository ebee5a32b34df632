#include "orchestrator/controller/reporting/reward_report.h"

#include "base/json_values.h"
#include "base/log.h"
#include "orchestrator/episodes/failures.h"

#include <math.h>

enum { MAX_EXTRA_METRICS = 64 }; // of one reward: it may make up a name for each sample

static const Mark *mark_at(const Collection *collection, int32_t episode, int32_t reward) {
    return &collection_scores(collection, episode)->marks[reward];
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
            MarkKind kind = groups[at]->scores[i].marks[reward].kind;
            failures.asked += kind != MARK_EXCLUDED;
            if (kind == MARK_FAILED && failures.failed++ == 0) {
                failures.group = groups[at];
                failures.sample = i;
            }
        }
        failures.prompts += failures.failed > before;
    }
    return failures;
}

static Failures failures_of(const Collection *collection, int32_t reward) {
    return count_failures(collection->groups, (size_t)collection->prompt_count, reward);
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

static void warn(Failures failures, int32_t reward, Progress *progress, int32_t step, const char *samples,
                 const char *result) {
    if (failures.failed == 0)
        return;
    progress_end_line(progress);
    log_warning("%s", describe(failures, reward, step, samples, result).message);
}

static void check_reward(const Collection *collection, int32_t reward, Progress *progress, int32_t step) {
    const JobEnv *env = &collection->source->job->env;
    Failures failures = failures_of(collection, reward);
    bool evaluates = collection->source->use == PROMPTS_EVAL;
    const char *samples = evaluates ? "held-out samples" : "samples";
    // A step may have just one prompt of a rare source, and one bad row is no broken reward.
    if (failures.failed >
        env->max_failure_rate * (failures.prompts > 1 ? failures.asked : collection->count)) {
        progress_end_line(progress);
        fatal("%s",
              describe(failures, reward, step, samples, ", which is over env.max_failure_rate").message);
    }
    warn(failures, reward, progress, step, samples,
         env->on_failure == JOB_FAILURE_ZERO                   ? ", which get 0"
         : env->on_failure == JOB_FAILURE_IGNORE && !evaluates ? ", which are left out"
                                                               : ", which get the lowest total");
    warn(count_failures(collection->dropped_failures.items, collection->dropped_failures.count, reward),
         reward, progress, step, "samples", " in groups that were then dropped");
}

void reward_report_check(const Collection *collection, Progress *progress, int32_t step) {
    for (int32_t reward = 0; reward < collection->source->job->env.rewards.count; reward++)
        check_reward(collection, reward, progress, step);
}

void reward_report_warn(const Collection *collection, Progress *progress, int32_t step, const char *samples) {
    for (int32_t reward = 0; reward < collection->source->job->env.rewards.count; reward++)
        warn(failures_of(collection, reward), reward, progress, step, samples, "");
}

// `sums` holds [total, count] by name.
static void add_numbers(json_t *sums, json_t *numbers) {
    const char *name;
    json_t *value;
    json_object_foreach(numbers, name, value) {
        const json_t *sum = json_object_get(sums, name);
        if (!(json_is_number(value) || json_is_boolean(value)) ||
            (!sum && json_object_size(sums) == MAX_EXTRA_METRICS))
            continue;
        double total =
            json_number_value(json_array_get(sum, 0)) + json_number_value(value) + json_is_true(value);
        if (isfinite(total))
            json_object_set_new(sums, name,
                                json_pack("[ff]", total, json_number_value(json_array_get(sum, 1)) + 1));
    }
}

// Takes over both the name and the value.
static void set_metric(json_t *metrics, char *name, json_t *value) {
    json_object_set_new(metrics, name, value);
    free(name);
}

static void add_reward(json_t *metrics, const Collection *collection, int32_t reward, const char *name) {
    json_t *sums = json_object(), *sum;
    double total = 0, given = 0;
    for (int32_t i = 0; i < collection->count; i++) {
        const Mark *mark = mark_at(collection, i, reward);
        total += mark->value;
        given += mark->kind == MARK_GIVEN;
        add_numbers(sums, mark->extras);
        add_numbers(sums, mark->metrics);
    }
    set_metric(metrics, string_format("rewards/%s", name), json_finite(given > 0 ? total / given : NAN));
    const char *extra;
    json_object_foreach(sums, extra, sum) {
        double mean = json_real_value(json_array_get(sum, 0)) / json_real_value(json_array_get(sum, 1));
        set_metric(metrics, string_format("rewards/%s/%s", name, extra), json_real(mean));
    }
    set_metric(metrics, string_format("env/failures/%s", name),
               json_integer(failures_of(collection, reward).failed));
    json_decref(sums);
}

void reward_report_add_metrics(json_t *metrics, const Collection *collection) {
    RewardList rewards = collection->source->job->env.rewards;
    for (int32_t i = 0; i < rewards.count; i++)
        add_reward(metrics, collection, i, rewards.items[i].name);
    json_object_set_new(metrics, "env/failures", json_integer(collection_failures(collection)));
}

void reward_report_add_pools(json_t *metrics, Workers *workers) {
    PoolReport all = {0};
    for (int32_t rank = 0; rank < workers->ranks; rank++) {
        PoolReport *pool = &workers->environments[rank].pool;
        all = (PoolReport){all.workers + pool->workers, all.replaced + pool->replaced,
                           fmax(all.waited, pool->waited)};
        *pool = (PoolReport){pool->workers};
    }
    json_object_set_new(metrics, "env/workers", json_integer(all.workers));
    json_object_set_new(metrics, "env/replaced", json_integer(all.replaced));
    json_object_set_new(metrics, "time/env_queue", json_real(all.waited));
}
