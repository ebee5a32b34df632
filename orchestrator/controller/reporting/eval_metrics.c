#include "orchestrator/controller/reporting/eval_metrics.h"

#include "orchestrator/controller/reporting/metric.h"
#include "orchestrator/controller/reporting/passing.h"
#include "orchestrator/episodes/sft.h"

#include <float.h>
#include <string.h>

typedef struct {
    const char *source; // NULL for all
    int64_t prompts, scored;
    double reward;      // summed over the samples that were scored
    int64_t *by_passes; // [group + 1] how many prompts had that many samples pass
} SourceTally;

// As the sampler decides it.
static bool is_greedy(const Job *job) {
    return (float)job->eval.temperature < FLT_EPSILON || job->rollout.top_k == 1;
}

int32_t eval_samples(const Job *job) {
    return is_greedy(job) && !job->env.catalog.environments ? 1 : job->eval.samples;
}

// 1 - C(samples - passed, k) / C(samples, k), as a product that cannot overflow.
double pass_at_k(int32_t samples, int32_t passed, int32_t k) {
    double none = 1;
    for (int32_t i = 0; i < k && none > 0; i++)
        none *= (double)(samples - passed - i) / (samples - i);
    return 1 - none;
}

static void count_prompt(SourceTally *tally, const EpisodeBatch *batch, int32_t prompt) {
    int32_t passed = 0;
    for (int32_t i = 0; i < batch->group; i++) {
        const Episode *episode = &batch->episodes[(int64_t)prompt * batch->group + i];
        tally->reward += episode->unscored ? 0 : episode->reward;
        tally->scored += !episode->unscored;
        passed += sample_passes(batch->job, &batch->groups[prompt]->scores[i], episode->reward);
    }
    tally->prompts++;
    tally->by_passes[passed]++;
}

static void report(json_t *metrics, const SourceTally *tally, int32_t group, int32_t largest_k) {
    json_t *own = json_object();
    if (tally->source) {
        metric_set_count(own, "prompts", tally->prompts);
        metric_set(own, "reward/mean", tally->reward / (double)tally->scored);
    }
    for (int32_t power = 1; power < 2 * largest_k; power *= 2) {
        int32_t k = SMALLER(power, group);
        double sum = 0;
        for (int32_t passed = 1; passed <= group; passed++)
            if (tally->by_passes[passed] > 0)
                sum += (double)tally->by_passes[passed] * pass_at_k(group, passed, k);
        char name[32];
        snprintf(name, sizeof name, "pass@%d", k);
        metric_set(own, name, sum / (double)tally->prompts);
    }
    if (tally->source)
        metrics_add_under(metrics, own, "sources/%s/", tally->source);
    else
        json_object_update_new(metrics, own);
}

void eval_metrics_add(json_t *metrics, const EpisodeBatch *batch) {
    if (sft_applies(batch->source)) // nothing was sampled or scored
        return;
    const Job *job = batch->job;
    VECTOR(SourceTally) tallies = {0};
    PUSH(&tallies, (SourceTally){.by_passes = NEW(int64_t, batch->group + 1)});
    for (int32_t prompt = 0; prompt < batch->prompt_count; prompt++) {
        count_prompt(&tallies.items[0], batch, prompt);
        const char *source = batch->groups[prompt]->prompt.source;
        size_t at = 1;
        while (at < tallies.count && strcmp(tallies.items[at].source, source) != 0)
            at++;
        if (job->task.kind != TASK_NONE || at > EVAL_MAX_SOURCES)
            continue;
        if (at == tallies.count)
            PUSH(&tallies, (SourceTally){source, .by_passes = NEW(int64_t, batch->group + 1)});
        count_prompt(&tallies.items[at], batch, prompt);
    }
    for (size_t i = 0; i < tallies.count; i++) {
        report(metrics, &tallies.items[i], batch->group, is_greedy(job) ? 1 : batch->group);
        free(tallies.items[i].by_passes);
    }
    free(tallies.items);
}
