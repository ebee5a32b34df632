#include "orchestrator/controller/reporting/reward_report.h"

#include "base/log.h"
#include "orchestrator/json_values.h"

#include <math.h>

enum { MAX_EXTRA_METRICS = 64 }; // of one reward: it may make up a name for each sample

static const Mark *mark_at(const Collection *collection, int32_t episode, int32_t reward) {
    return &collection_verdict(collection, episode)->marks[reward];
}

// Also gives the first of those episodes.
static int32_t count_failures(const Collection *collection, int32_t reward, int32_t *first) {
    int32_t failures = 0;
    for (int32_t i = 0; i < collection->count; i++)
        if (mark_at(collection, i, reward)->kind == MARK_FAILED && failures++ == 0)
            *first = i;
    return failures;
}

static void check_reward(const Collection *collection, int32_t reward, Progress *progress, int32_t step) {
    const JobEnv *env = &collection->source->job->env;
    int32_t first = 0, failures = count_failures(collection, reward, &first);
    if (failures == 0)
        return;
    Error cause;
    error_format(&cause, "%s", mark_at(collection, first, reward)->cause);
    prompts_blame(collection->source, collection->cohorts[first / collection->group]->position, &cause);
    const char *name = env->rewards.items[reward].name;
    const char *samples = collection->source->use == PROMPTS_EVAL ? "held-out samples" : "samples";
    progress_end_line(progress);
    if (failures > env->max_failure_rate * collection->count)
        fatal("step %d: the reward %s failed for %d of %d %s, which is over env.max_failure_rate. The first: "
              "%s",
              step, name, failures, collection->count, samples, cause.message);
    log_warning("step %d: the reward %s failed for %d of %d %s, which %s. The first: %s", step, name,
                failures, collection->count, samples,
                env->on_failure == JOB_FAILURE_IGNORE ? "are left out" : "get 0", cause.message);
}

void reward_report_check(const Collection *collection, Progress *progress, int32_t step) {
    for (int32_t reward = 0; reward < collection->source->job->env.rewards.count; reward++)
        check_reward(collection, reward, progress, step);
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
               json_integer(count_failures(collection, reward, &(int32_t){0})));
    json_decref(sums);
}

void reward_report_add_metrics(json_t *metrics, const Collection *collection) {
    RewardList rewards = collection->source->job->env.rewards;
    for (int32_t i = 0; i < rewards.count; i++)
        add_reward(metrics, collection, i, rewards.items[i].name);
    json_object_set_new(metrics, "env/failures", json_integer(collection_failures(collection)));
}

void reward_report_add_pools(json_t *metrics, Crew *crew) {
    PoolReport all = {0};
    for (int32_t rank = 0; rank < crew->ranks; rank++) {
        PoolReport *pool = &crew->environments[rank].pool;
        all = (PoolReport){all.workers + pool->workers, all.replaced + pool->replaced,
                           fmax(all.waited, pool->waited)};
        *pool = (PoolReport){pool->workers};
    }
    json_object_set_new(metrics, "env/workers", json_integer(all.workers));
    json_object_set_new(metrics, "env/replaced", json_integer(all.replaced));
    json_object_set_new(metrics, "time/env_queue", json_real(all.waited));
}
