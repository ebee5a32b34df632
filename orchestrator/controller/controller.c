#include "orchestrator/controller/controller.h"

#include "base/log.h"
#include "orchestrator/controller/exporting.h"
#include "orchestrator/controller/learning/gate.h"
#include "orchestrator/controller/learning/reward_model.h"
#include "orchestrator/controller/orders.h"
#include "orchestrator/controller/placing/replanning.h"
#include "orchestrator/controller/reporting/eval_metrics.h"
#include "orchestrator/controller/reporting/recording.h"
#include "orchestrator/controller/reporting/reward_report.h"
#include "orchestrator/controller/saving.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/episodes/imitation.h"
#include "orchestrator/store/failure_log.h"

// Prompts are admitted up to max_lag steps before they are trained on, which bounds every token's age.
static Quota quota_of(const Job *job, int32_t step) {
    int32_t prompts = job->rollout.prompts, lag = SMALLER(job->rollout.max_lag, job->steps - step);
    int64_t resamples = job->algorithm.dynamic_sampling ? job->algorithm.max_resamples : 0;
    return (Quota){prompts, lag * prompts, .version = step - 1, .droppable = resamples * prompts};
}

// Models score the samples while environments are still at work on their rewards.
static void collect_and_score(Controller *controller, StepResult *result) {
    Workers *workers = &controller->workers;
    StepTimes *times = &result->times;
    controller_enter(controller, "rollout");
    Episode **episodes = collector_sample(&controller->training, quota_of(controller->job, result->step));
    collector_recall_shared(&controller->training);

    times->rollout = controller_enter(controller, "reference");
    learning_score_early(controller->job, episodes, workers);
    free(episodes);

    times->reference = controller_enter(controller, "rollout");
    result->collection = collector_finish(&controller->training);
    reward_report_check(&result->collection, &controller->progress, result->step);

    times->rollout += controller_enter(controller, "reference");
    reward_model_judge(&result->collection, workers);
    failures_settle(&result->collection);
    if (controller->gate.workers)
        gate_judge(&controller->gate, &result->collection, &controller->progress, result->step);
    learning_score_late(&result->collection, workers, result->step);
    times->reference += controller_enter(controller, "training");
}

static void run_step(Controller *controller, int32_t step) {
    Workers *workers = &controller->workers;
    StepResult result = {step, workers->placement};
    StepTimes *times = &result.times;

    collect_and_score(controller, &result);
    result.learned = learning_train(&result.collection, workers, step);

    times->train = controller_enter(controller, "sync");
    collector_recall(&controller->training);
    result.published = workers_call_workers(workers, &(Message){MESSAGE_PUBLISH});

    times->sync = controller_enter(controller, "recording");
    times->step = times->rollout + times->reference + times->train + times->sync;
    controller->step = step;
    recording_step(controller, &result);
    replanning_observe(controller, &result);
    collection_free(&result.collection);
    saving_allow_commit(controller);
}

static void begin(Controller *controller) {
    const ControllerSetup *setup = controller->setup;
    const Job *job = controller->job;
    collector_open(&controller->training, &controller->workers, setup->train, CHANNEL_TRAIN,
                   job->rollout.group);
    collector_open(&controller->evaluation, &controller->workers, setup->eval, CHANNEL_EVAL,
                   eval_samples(job));
    if (setup->eval->count > 0 && eval_samples(job) < job->eval.samples)
        log_warning("greedy samples are all alike, so evaluations take one of each prompt; pass@%d needs an "
                    "eval.temperature above 0",
                    job->eval.samples);
    if (job->teacher.gate_samples > 0)
        collector_open(&controller->gate, &controller->workers, setup->train, CHANNEL_GATE,
                       job->teacher.gate_samples);
    failure_log_begin();
    orders_listen(controller);
    gpu_meter_open(&controller->gpus, &controller->workers);
    saving_open(controller);
    replanning_open(controller);
    if (controller->step == 0)
        recording_evaluate(controller, NULL);
    if (job->steps == 0) {
        saving_begin_if_due(controller, NULL);
        saving_allow_commit(controller);
    }
}

static void deliver_model(Controller *controller) {
    run_folder_check(controller->setup->folder);
    if (controller->job->export.dtype != JOB_EXPORT_NONE)
        exporting_run(controller);
    if (controller->first_evaluation.count > 0 && controller->last_evaluation.count > 0 &&
        !imitation_applies(controller->setup->eval))
        progress_compare(&controller->first_evaluation, &controller->last_evaluation);
}

static void finish(Controller *controller) {
    progress_end_line(&controller->progress);
    collector_close(&controller->training);
    collector_close(&controller->evaluation);
    if (controller->gate.workers)
        collector_close(&controller->gate);
    // The export comes after the last checkpoint, which its failure would otherwise cut short.
    saving_wait(controller, &(Error){0});
    if (!controller->is_stopping)
        deliver_model(controller);
    orders_close(controller);
    saving_close(controller);
    gpu_meter_close(&controller->gpus);
    replanning_close(controller);
    collection_free(&controller->first_evaluation);
    collection_free(&controller->last_evaluation);
    json_decref(controller->metrics);
    workers_dismiss(&controller->workers, controller->is_stopping ? EXIT_STOPPED : EXIT_DONE);
    placement_free(&controller->placement);
}

void controller_run(const ControllerSetup *setup) {
    const Job *job = setup->job;
    Controller controller = {setup,
                             job,
                             *job,
                             placement_clone(setup->placement),
                             .progress = progress_create(job->steps),
                             .step = setup->steps_done,
                             .phase = "start-up"};
    controller.workers =
        workers_create(setup->link, job, setup->outline, &controller.placement, setup->ranks);
    begin(&controller);
    while (controller.step < job->steps && orders_carry_out(&controller)) {
        replanning_move_if_it_pays(&controller);
        run_step(&controller, controller.step + 1);
    }
    finish(&controller);
}
