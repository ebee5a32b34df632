#include "orchestrator/controller/reporting/learning_metrics.h"

#include "orchestrator/controller/reporting/metric.h"
#include "trainer/advantages.h"

static double sampler_kl(const EpisodeBatch *batch) {
    double sum = 0, tokens = 0;
    for (int32_t i = 0; i < batch->count; i++) {
        sum += episode_kl(&batch->episodes[i], &batch->job->algorithm);
        tokens += episode_sampled_length(&batch->episodes[i]);
    }
    return sum / tokens;
}

static void add_policy(json_t *metrics, const EpisodeBatch *batch, const Learned *learned, Inert inert) {
    const Job *job = batch->job;
    LossTotals totals = learned->totals;
    double tokens = totals.tokens + inert.tokens;
    bool is_in_reward = job->algorithm.kl > 0 && job->algorithm.kl_in == KL_IN_REWARD;
    metric_set(metrics, "loss", totals.loss / learned->updates);
    metric_set(metrics, "kl", is_in_reward ? sampler_kl(batch) : totals.kl / tokens);
    metric_set(metrics, "entropy", (totals.entropy + inert.entropy) / tokens);
    metric_set(metrics, "clip_fraction", totals.clipped / tokens);
    metric_set(metrics, "logprob_gap/max", totals.gap_max);
    metric_set(metrics, "inert_fraction", inert.samples / job->trainer.epochs / batch->count);
    metric_set(metrics, "grad_norm", learned->gradient_norm);
    metric_set(metrics, "lr", learned->learning_rate);
    metric_set_count(metrics, "skipped_updates", learned->skipped_updates);
    metric_set_count(metrics, "repeated_updates", learned->repeated_updates);
    if (job->rollout.max_lag > 0) {
        metric_set(metrics, "stale/fraction", totals.stale_tokens / totals.tokens);
        metric_set(metrics, "stale/weight",
                   totals.stale_tokens > 0 ? totals.stale_weight / totals.stale_tokens : 1);
    }
}

typedef struct {
    double count, sum, squares;
} Sums;

static void add_value(Sums *sums, double value) {
    sums->count++;
    sums->sum += value;
    sums->squares += value * value;
}

static double variance_of(Sums sums) {
    return sums.squares / sums.count - sums.sum / sums.count * sums.sum / sums.count;
}

static void add_critic(json_t *metrics, const EpisodeBatch *batch, const Learned *learned) {
    Sums values = {0}, returns = {0}, errors = {0};
    for (const Episode *episode = batch->episodes; episode < batch->episodes + batch->count; episode++) {
        for (int32_t i = 0; i < episode->completion_length; i++) {
            if (episode_is_given(episode, i))
                continue;
            add_value(&values, episode->values[i]);
            add_value(&returns, episode->returns[i]);
            add_value(&errors, (double)episode->returns[i] - episode->values[i]);
        }
    }
    metric_set(metrics, "critic/loss", learned->totals.loss / learned->updates);
    metric_set(metrics, "critic/value", values.sum / values.count);
    metric_set(metrics, "critic/explained_variance", 1 - variance_of(errors) / (variance_of(returns) + 1e-5));
    metric_set(metrics, "critic/clip_fraction", learned->totals.clipped / learned->totals.tokens);
    metric_set(metrics, "critic/grad_norm", learned->gradient_norm);
    metric_set(metrics, "critic/lr", learned->learning_rate);
    metric_set_count(metrics, "critic/skipped_updates", learned->skipped_updates);
    metric_set_count(metrics, "critic/repeated_updates", learned->repeated_updates);
}

static void add_teacher(json_t *metrics, const EpisodeBatch *batch) {
    Sums distances = {0};
    double taught = 0;
    for (const Episode *episode = batch->episodes; episode < batch->episodes + batch->count; episode++) {
        taught += episode->teacher_logprobs != NULL;
        for (int32_t i = 0; episode->teacher_logprobs && i < episode->completion_length; i++)
            if (!episode_is_given(episode, i))
                add_value(&distances, (double)episode->logprobs[i] - episode->teacher_logprobs[i]);
    }
    metric_set(metrics, "teacher/kl", distances.sum / distances.count);
    if (batch->job->teacher.gate_samples > 0)
        metric_set(metrics, "teacher/gate_fraction", taught / batch->count);
}

void learning_add_metrics(json_t *metrics, const EpisodeBatch *batch, const UpdateResult *learned) {
    const Job *job = batch->job;
    add_policy(metrics, batch, &learned->policy, learned->inert);
    if (job_needs_role(job, ROLE_CRITIC))
        add_critic(metrics, batch, &learned->critic);
    if (job_needs_role(job, ROLE_TEACHER))
        add_teacher(metrics, batch);
}

void learning_add_model_score(json_t *metrics, const EpisodeBatch *batch) {
    if (!job_needs_role(batch->job, ROLE_REWARD_MODEL))
        return;
    Sums scores = {0};
    for (int32_t i = 0; i < batch->count; i++)
        if (isfinite(batch_scores(batch, i)->model_score))
            add_value(&scores, batch_scores(batch, i)->model_score);
    metric_set(metrics, "reward_model/score", scores.sum / scores.count);
}
