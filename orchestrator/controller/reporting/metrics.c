#include "orchestrator/controller/reporting/metrics.h"

#include "orchestrator/controller/reporting/eval_metrics.h"
#include "orchestrator/controller/reporting/learning_metrics.h"
#include "orchestrator/controller/reporting/metric.h"
#include "orchestrator/controller/reporting/reward_metrics.h"
#include "orchestrator/controller/reporting/turn_metrics.h"
#include "trainer/advantages.h"

#include <inttypes.h>
#include <math.h>

static void add_rewards(json_t *metrics, const EpisodeBatch *batch) {
    RewardSpread spread = reward_spread(batch->episodes, batch->count);
    metric_set(metrics, "reward/mean", spread.mean);
    metric_set(metrics, "reward/std", spread.deviation);
    reward_metrics_add(metrics, batch);
    learning_add_model_score(metrics, batch);
}

static void add_lengths(json_t *metrics, const EpisodeBatch *batch) {
    int64_t tokens = 0, longest = 0, cut = 0;
    for (int32_t i = 0; i < batch->count; i++) {
        const Episode *episode = &batch->episodes[i];
        tokens += episode->completion_length;
        longest = LARGER(longest, episode->completion_length);
        cut += episode->ending == ENDING_LENGTH;
    }
    metric_set_count(metrics, "tokens", tokens);
    metric_set(metrics, "length/mean", (double)tokens / batch->count);
    metric_set_count(metrics, "length/max", longest);
    metric_set(metrics, "length/cut_fraction", (double)cut / batch->count);
}

// The most steps by which a token's sampler trailed the weights that it trains.
static int32_t largest_lag(const StepResult *result) {
    int32_t oldest = result->step - 1;
    for (int32_t i = 0; i < result->batch.count; i++)
        oldest = SMALLER(oldest, episode_versions(&result->batch.episodes[i]).oldest);
    return result->step - 1 - oldest;
}

json_t *metrics_of_step(const StepResult *result) {
    json_t *metrics = json_object();
    metric_set_count(metrics, "step", result->step);
    add_rewards(metrics, &result->batch);
    add_lengths(metrics, &result->batch);
    turn_metrics_add(metrics, &result->batch);
    learning_add_metrics(metrics, &result->batch, &result->learned);
    metric_set(metrics, "time/step", result->times.step);
    metric_set(metrics, "time/rollout", result->times.rollout);
    metric_set(metrics, "time/reference", result->times.reference);
    metric_set(metrics, "time/train", result->times.train);
    metric_set(metrics, "time/sync", result->times.sync);
    metric_set(metrics, "tokens_per_second", metric_value(metrics, "tokens") / result->times.step);
    metric_set_count(metrics, "workers", result->placement->workers);
    metric_set_count(metrics, "rollout/preemptions", result->batch.preemptions);
    metric_set_count(metrics, "rollout/dropped_prompts", result->batch.dropped);
    metric_set_count(metrics, "rollout/lag", largest_lag(result));
    metric_set_count(metrics, "rollout/tp", result->placement->pools[ROLE_ROLLOUT].mesh.tp);
    metric_set_count(metrics, "trainer/tp", result->placement->pools[ROLE_TRAINER].mesh.tp);
    metric_set_count(metrics, "trainer/cp", mesh_cp(result->placement->pools[ROLE_TRAINER].mesh));
    metric_set_count(metrics, "sync/bytes", result->synced.sent_bytes);
    metric_set_count(metrics, "sync/least_bytes", result->synced.least_bytes);
    metric_set_count(metrics, "comm/gradient_bytes", result->synced.comm_bytes[PURPOSE_GRADIENT]);
    metric_set_count(metrics, "comm/tp_bytes", result->synced.comm_bytes[PURPOSE_TP]);
    json_object_set_new(metrics, "weights_hash", json_sprintf("%016" PRIx64, result->synced.weights_hash));
    return metrics;
}

json_t *metrics_of_evaluation(const EpisodeBatch *batch, int32_t step, double seconds) {
    json_t *plain = json_object(), *metrics = json_object();
    add_rewards(plain, batch);
    add_lengths(plain, batch);
    turn_metrics_add(plain, batch);
    eval_metrics_add(plain, batch);
    metric_set(plain, "time", seconds);
    metric_set_count(metrics, "step", step);
    metrics_add_under(metrics, plain, "eval/");
    return metrics;
}

json_t *metrics_of_sample(const EpisodeBatch *batch, int32_t episode, int32_t step) {
    static const char *const endings[] = {
        [ENDING_EOS] = "eos", [ENDING_STOP] = "stop", [ENDING_LENGTH] = "length"};
    const Episode *sample = &batch->episodes[episode];
    Buffer completion = batch_completion(batch, episode);
    json_t *line = json_pack("{s:i, s:I, s:s, s:s%, s:s}", "step", step, "episode", (json_int_t)sample->id,
                             "prompt", batch_prompt(batch, episode)->text, "completion",
                             buffer_text(&completion), completion.size, "ending", endings[sample->ending]);
    REQUIRE(line);
    buffer_free(&completion);
    metric_set(line, "reward", sample->reward);
    scores_describe(batch_scores(batch, episode), batch->job->env.rewards.items, line);
    if (batch->source->use == PROMPTS_TRAIN)
        metric_set(line, "advantage", sample->advantage);
    json_object_set_new(line, "prompt_ids", json_ids(sample->tokens, sample->prompt_length));
    json_object_set_new(line, "completion_ids",
                        json_ids(episode_completion(sample), sample->completion_length));
    json_object_set_new(line, "logprobs", json_floats(sample->logprobs, sample->completion_length));
    turn_metrics_describe(line, batch, episode);
    return line;
}
