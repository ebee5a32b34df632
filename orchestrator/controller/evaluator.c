#include "orchestrator/controller/evaluator.h"

#include "base/log.h"
#include "orchestrator/controller/learning/reward_model.h"
#include "orchestrator/controller/reporting/eval_metrics.h"
#include "orchestrator/controller/reporting/recorder.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/episodes/sft.h"

#include <math.h>

void evaluator_open(Evaluator *evaluator, Run *run) {
    const Job *job = run->job;
    *evaluator = (Evaluator){run};
    collector_open(&evaluator->collector, &run->workers, run->setup->eval, CHANNEL_EVAL, eval_samples(job));
    if (run->setup->eval->count > 0 && eval_samples(job) < job->eval.samples)
        log_warning("greedy samples are all alike, so evaluations take one of each prompt; pass@%d needs an "
                    "eval.temperature above 0",
                    job->eval.samples);
}

void evaluator_close(Evaluator *evaluator) {
    collector_close(&evaluator->collector);
    episode_batch_free(&evaluator->first);
    episode_batch_free(&evaluator->last);
}

void evaluator_run(Evaluator *evaluator, json_t *step_metrics) {
    Run *run = evaluator->run;
    int32_t prompts = (int32_t)run->setup->eval->count;
    if (prompts == 0)
        return;
    EpisodeBatch *batch = run->step == 0 ? &evaluator->first : &evaluator->last;
    episode_batch_free(batch);
    run_enter(run, RUN_EVALUATING);
    evaluator->collector.position = 0;
    *batch = collector_collect(&evaluator->collector, (BatchRequest){prompts, .version = run->step});
    failures_check(batch, run->step);
    reward_model_score(batch, &run->workers);
    failures_settle_measured(batch);
    double loss = run->job->algorithm.name == ALGORITHM_SFT ? sft_loss(batch, &run->workers) : NAN;

    json_t *metrics = metrics_of_evaluation(batch, run->step, run_enter(run, RUN_RECORDING));
    if (isfinite(loss))
        json_object_set_new(metrics, "eval/loss", json_real(loss));
    run_folder_append(run->setup->folder, LOG_EVALUATIONS, metrics);
    record_samples(run, LOG_EVAL_SAMPLES, batch);
    progress_evaluation(metrics);
    if (step_metrics)
        json_object_update(step_metrics, metrics);
    json_decref(metrics);
}

void evaluator_show_samples(const Evaluator *evaluator) {
    if (evaluator->first.count > 0 && evaluator->last.count > 0 && !sft_applies(evaluator->first.source))
        progress_compare(&evaluator->first, &evaluator->last);
}
