#include "orchestrator/controller/reporting/learning_metrics.h"

#include "base/json_values.h"
#include "trainer/advantages.h"

static void set_real(json_t *metrics, const char *name, double value) {
    json_object_set_new(metrics, name, json_finite(value));
}

static double sampler_kl(const Collection *collection) {
    double sum = 0, tokens = 0;
    for (int32_t i = 0; i < collection->count; i++) {
        sum += episode_kl(&collection->episodes[i], &collection->source->job->algorithm);
        tokens += episode_sampled_length(&collection->episodes[i]);
    }
    return sum / tokens;
}

static void add_policy(json_t *metrics, const Collection *collection, const Learned *learned, Inert inert) {
    const Job *job = collection->source->job;
    LossTotals totals = learned->totals;
    double tokens = totals.tokens + inert.tokens;
    bool is_in_reward = job->algorithm.kl > 0 && job->algorithm.kl_in == KL_IN_REWARD;
    set_real(metrics, "loss", totals.loss / learned->updates);
    set_real(metrics, "kl", is_in_reward ? sampler_kl(collection) : totals.kl / tokens);
    set_real(metrics, "entropy", (totals.entropy + inert.entropy) / tokens);
    set_real(metrics, "clip_fraction", totals.clipped / tokens);
    set_real(metrics, "logprob_gap/max", totals.gap_max);
    set_real(metrics, "inert_fraction", inert.samples / job->trainer.epochs / collection->count);
    set_real(metrics, "grad_norm", learned->gradient_norm);
    set_real(metrics, "lr", learned->learning_rate);
    json_object_set_new(metrics, "skipped_updates", json_integer(learned->skipped_updates));
    if (job->rollout.max_lag > 0) {
        set_real(metrics, "stale/fraction", totals.stale_tokens / totals.tokens);
        set_real(metrics, "stale/weight",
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

static void add_critic(json_t *metrics, const Collection *collection, const Learned *learned) {
    Sums values = {0}, returns = {0}, errors = {0};
    for (const Episode *episode = collection->episodes; episode < collection->episodes + collection->count;
         episode++) {
        for (int32_t i = 0; i < episode->completion_length; i++) {
            if (episode_is_given(episode, i))
                continue;
            add_value(&values, episode->values[i]);
            add_value(&returns, episode->returns[i]);
            add_value(&errors, (double)episode->returns[i] - episode->values[i]);
        }
    }
    set_real(metrics, "critic/loss", learned->totals.loss / learned->updates);
    set_real(metrics, "critic/value", values.sum / values.count);
    set_real(metrics, "critic/explained_variance", 1 - variance_of(errors) / (variance_of(returns) + 1e-5));
    set_real(metrics, "critic/clip_fraction", learned->totals.clipped / learned->totals.tokens);
    set_real(metrics, "critic/grad_norm", learned->gradient_norm);
    set_real(metrics, "critic/lr", learned->learning_rate);
    json_object_set_new(metrics, "critic/skipped_updates", json_integer(learned->skipped_updates));
}

static void add_teacher(json_t *metrics, const Collection *collection) {
    Sums distances = {0};
    double taught = 0;
    for (const Episode *episode = collection->episodes; episode < collection->episodes + collection->count;
         episode++) {
        taught += episode->teacher_logprobs != NULL;
        for (int32_t i = 0; episode->teacher_logprobs && i < episode->completion_length; i++)
            if (!episode_is_given(episode, i))
                add_value(&distances, (double)episode->logprobs[i] - episode->teacher_logprobs[i]);
    }
    set_real(metrics, "teacher/kl", distances.sum / distances.count);
    if (collection->source->job->teacher.gate_samples > 0)
        set_real(metrics, "teacher/gate_fraction", taught / collection->count);
}

void learning_add_metrics(json_t *metrics, const Collection *collection, const UpdateResult *learned) {
    const Job *job = collection->source->job;
    add_policy(metrics, collection, &learned->policy, learned->inert);
    if (job_needs_role(job, ROLE_CRITIC))
        add_critic(metrics, collection, &learned->critic);
    if (job_needs_role(job, ROLE_TEACHER))
        add_teacher(metrics, collection);
}

void learning_add_model_score(json_t *metrics, const Collection *collection) {
    if (!job_needs_role(collection->source->job, ROLE_REWARD_MODEL))
        return;
    double sum = 0;
    for (int32_t i = 0; i < collection->count; i++)
        sum += collection_scores(collection, i)->model_score;
    set_real(metrics, "reward_model/score", sum / collection->count);
}
