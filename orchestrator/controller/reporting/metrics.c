#include "orchestrator/controller/reporting/metrics.h"

#include "base/json_values.h"
#include "orchestrator/controller/reporting/eval_metrics.h"
#include "orchestrator/controller/reporting/learning_metrics.h"
#include "orchestrator/controller/reporting/reward_report.h"
#include "orchestrator/controller/reporting/turn_metrics.h"
#include "trainer/advantages.h"

#include <inttypes.h>
#include <math.h>

double metric_value(const json_t *metrics, const char *name) {
    const json_t *value = json_object_get(metrics, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void set_real(json_t *metrics, const char *name, double value) {
    json_object_set_new(metrics, name, json_finite(value));
}

static void set_count(json_t *metrics, const char *name, int64_t value) {
    json_object_set_new(metrics, name, json_integer(value));
}

static void add_rewards(json_t *metrics, const Collection *collection) {
    RewardSpread spread = reward_spread(collection->episodes, collection->count);
    set_real(metrics, "reward/mean", spread.mean);
    set_real(metrics, "reward/std", spread.deviation);
    reward_report_add_metrics(metrics, collection);
    learning_add_model_score(metrics, collection);
}

static void add_lengths(json_t *metrics, const Collection *collection) {
    int64_t tokens = 0, longest = 0, cut = 0;
    for (int32_t i = 0; i < collection->count; i++) {
        const Episode *episode = &collection->episodes[i];
        tokens += episode->completion_length;
        longest = LARGER(longest, episode->completion_length);
        cut += episode->ending == ENDING_LENGTH;
    }
    set_count(metrics, "tokens", tokens);
    set_real(metrics, "length/mean", (double)tokens / collection->count);
    set_count(metrics, "length/max", longest);
    set_real(metrics, "length/cut_fraction", (double)cut / collection->count);
}

// The most steps by which a token's sampler trailed the weights that it trains.
static int32_t largest_lag(const StepResult *result) {
    int32_t oldest = result->step - 1;
    for (int32_t i = 0; i < result->collection.count; i++) {
        const Episode *episode = &result->collection.episodes[i];
        for (int32_t token = 0; token < episode->completion_length; token++)
            if (!episode_is_given(episode, token))
                oldest = SMALLER(oldest, episode->versions[token]);
    }
    return result->step - 1 - oldest;
}

json_t *metrics_of_step(const StepResult *result) {
    json_t *metrics = json_object();
    set_count(metrics, "step", result->step);
    add_rewards(metrics, &result->collection);
    add_lengths(metrics, &result->collection);
    turn_metrics_add(metrics, &result->collection);
    learning_add_metrics(metrics, &result->collection, &result->learned);
    set_real(metrics, "time/step", result->times.step);
    set_real(metrics, "time/rollout", result->times.rollout);
    set_real(metrics, "time/reference", result->times.reference);
    set_real(metrics, "time/train", result->times.train);
    set_real(metrics, "time/sync", result->times.sync);
    set_real(metrics, "tokens_per_second", metric_value(metrics, "tokens") / result->times.step);
    set_count(metrics, "workers", result->placement->workers);
    set_count(metrics, "rollout/preemptions", result->collection.preemptions);
    set_count(metrics, "rollout/dropped_prompts", result->collection.dropped);
    set_count(metrics, "rollout/lag", largest_lag(result));
    set_count(metrics, "rollout/tp", result->placement->pools[ROLE_ROLLOUT].mesh.tp);
    set_count(metrics, "trainer/tp", result->placement->pools[ROLE_TRAINER].mesh.tp);
    set_count(metrics, "sync/bytes", result->published.sent_bytes);
    set_count(metrics, "sync/least_bytes", result->published.least_bytes);
    json_object_set_new(metrics, "weights_hash", json_sprintf("%016" PRIx64, result->published.weights_hash));
    return metrics;
}

json_t *metrics_of_evaluation(const Collection *collection, int32_t step, double seconds) {
    json_t *plain = json_object(), *metrics = json_object(), *value;
    add_rewards(plain, collection);
    add_lengths(plain, collection);
    turn_metrics_add(plain, collection);
    eval_metrics_add(plain, collection);
    set_real(plain, "time", seconds);
    set_count(metrics, "step", step);
    const char *key;
    json_object_foreach(plain, key, value) {
        char *name = string_format("eval/%s", key);
        json_object_set(metrics, name, value);
        free(name);
    }
    json_decref(plain);
    return metrics;
}

json_t *metrics_of_sample(const Collection *collection, int32_t episode, int32_t step) {
    static const char *const endings[] = {
        [ENDING_EOS] = "eos", [ENDING_STOP] = "stop", [ENDING_LENGTH] = "length"};
    const Episode *sample = &collection->episodes[episode];
    const Buffer *completion = &collection_scores(collection, episode)->completion;
    json_t *line = json_pack("{s:i, s:I, s:s, s:s%, s:s}", "step", step, "episode", (json_int_t)sample->id,
                             "prompt", collection_prompt(collection, episode)->text, "completion",
                             buffer_text(completion), completion->size, "ending", endings[sample->ending]);
    REQUIRE(line);
    set_real(line, "reward", sample->reward);
    scores_describe(collection_scores(collection, episode), collection->source->job->env.rewards.items, line);
    if (collection->source->use == PROMPTS_TRAIN)
        set_real(line, "advantage", sample->advantage);
    json_object_set_new(line, "prompt_ids", json_ids(sample->tokens, sample->prompt_length));
    json_object_set_new(line, "completion_ids",
                        json_ids(episode_completion(sample), sample->completion_length));
    json_object_set_new(line, "logprobs", json_floats(sample->logprobs, sample->completion_length));
    turn_metrics_describe(line, collection, episode);
    return line;
}
