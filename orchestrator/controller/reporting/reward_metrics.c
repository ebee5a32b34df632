#include "orchestrator/controller/reporting/reward_metrics.h"

#include "orchestrator/controller/reporting/metric.h"
#include "orchestrator/episodes/failures.h"

#include <math.h>

enum { MAX_EXTRA_METRICS = 64 }; // of one reward: it may make up a name for each sample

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

static void add_reward(json_t *metrics, const EpisodeBatch *batch, int32_t reward, const char *name) {
    json_t *own = json_object();
    json_t *sums = json_object(), *sum;
    double total = 0, given = 0;
    for (int32_t i = 0; i < batch->count; i++) {
        const RewardResult *result = &batch_scores(batch, i)->results[reward];
        total += result->value;
        given += result->kind == RESULT_GIVEN;
        add_numbers(sums, result->extras);
        add_numbers(sums, result->metrics);
    }
    metrics_add_under(metrics, json_pack("{s:o}", name, json_finite(given > 0 ? total / given : NAN)),
                      "rewards/");
    const char *extra;
    json_object_foreach(sums, extra, sum) metric_set(
        own, extra, json_real_value(json_array_get(sum, 0)) / json_real_value(json_array_get(sum, 1)));
    metrics_add_under(metrics, own, "rewards/%s/", name);
    metrics_add_under(metrics, json_pack("{s:i}", name, failures_count(batch, reward)), "env/failures/");
    json_decref(sums);
}

void reward_metrics_add(json_t *metrics, const EpisodeBatch *batch) {
    RewardList rewards = batch->job->env.rewards;
    for (int32_t i = 0; i < rewards.count; i++)
        add_reward(metrics, batch, i, rewards.items[i].name);
    int32_t failed = 0;
    for (int32_t i = 0; i < batch->count; i++)
        failed += batch_scores(batch, i)->failed;
    metric_set_count(metrics, "env/failures", failed);
}

void reward_metrics_add_pools(json_t *metrics, Workers *workers) {
    PoolReport all = {0};
    for (int32_t rank = 0; rank < workers->ranks; rank++) {
        PoolReport *pool = &workers->environments[rank].pool;
        all = (PoolReport){all.workers + pool->workers, all.replaced + pool->replaced,
                           fmax(all.waited, pool->waited)};
        *pool = (PoolReport){pool->workers};
    }
    metric_set_count(metrics, "env/workers", all.workers);
    metric_set_count(metrics, "env/replaced", all.replaced);
    metric_set(metrics, "time/env_queue", all.waited);
}
