#include "orchestrator/controller/reporting/recording.h"

#include "base/log.h"
#include "orchestrator/controller/learning/reward_model.h"
#include "orchestrator/controller/reporting/floors.h"
#include "orchestrator/controller/reporting/reward_report.h"
#include "orchestrator/controller/saving.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/episodes/imitation.h"

#include <math.h>

// Whole groups come first, since a sample's advantage means little without the others.
static void log_samples(Controller *controller, LogFile log, const Collection *collection) {
    int32_t wanted = controller->job->log.samples;
    for (int32_t i = 0; i < collection->count && (wanted == JOB_ALL || i < wanted); i++) {
        json_t *line = metrics_of_sample(collection, i, controller->step);
        run_folder_append(controller->setup->folder, log, line);
        json_decref(line);
    }
}

void recording_evaluate(Controller *controller, json_t *step_metrics) {
    const ControllerSetup *setup = controller->setup;
    if (setup->eval->count == 0)
        return;
    int32_t step = controller->step;
    Collection *collection = step == 0 ? &controller->first_evaluation : &controller->last_evaluation;
    collection_free(collection);
    controller_enter(controller, "evaluation");
    controller->evaluation.position = 0;
    *collection =
        collector_collect(&controller->evaluation, (Quota){(int32_t)setup->eval->count, .version = step});
    reward_report_check(collection, &controller->progress, step);
    reward_model_judge(collection, &controller->workers);
    failures_settle_measured(collection);
    double loss = controller->job->algorithm.name == ALGORITHM_SFT
                      ? imitation_loss(collection, &controller->workers)
                      : NAN;
    json_t *metrics = metrics_of_evaluation(collection, step, controller_enter(controller, "recording"));
    if (isfinite(loss))
        json_object_set_new(metrics, "eval/loss", json_real(loss));
    run_folder_append(setup->folder, LOG_EVALUATIONS, metrics);
    log_samples(controller, LOG_EVAL_SAMPLES, collection);
    progress_evaluation(&controller->progress, metrics);
    if (step_metrics)
        json_object_update(step_metrics, metrics);
    json_decref(metrics);
}

static void warn_of_trouble(Controller *controller, const StepResult *result) {
    if (result->learned.policy.skipped_updates == 0)
        return;
    progress_end_line(&controller->progress);
    log_warning("step %d: skipped %d of %d updates, whose gradient was not finite", result->step,
                result->learned.policy.skipped_updates, result->learned.policy.updates);
}

// Weights that give no finite gradient will not mend, and must not be exported as a result.
static void check_divergence(Controller *controller, const StepResult *result) {
    enum { PATIENCE = 10 };
    bool was_skipped = result->learned.policy.updates > 0 &&
                       result->learned.policy.skipped_updates == result->learned.policy.updates;
    controller->steps_skipped = was_skipped ? controller->steps_skipped + 1 : 0;
    if (controller->steps_skipped == PATIENCE)
        fatal("the model has diverged: no gradient since step %d was finite; try a lower trainer.lr",
              result->step - PATIENCE);
}

void recording_step(Controller *controller, const StepResult *result) {
    trace_record(TRACK_STEP, "step", controller->phase_began - result->times.step, controller->phase_began,
                 result->step);
    json_t *metrics = metrics_of_step(result);
    gpu_meter_add_metrics(&controller->gpus, metrics);
    reward_report_add_pools(metrics, &controller->workers);
    floors_add(metrics, controller, result);
    progress_step(&controller->progress, metrics);
    warn_of_trouble(controller, result);
    log_samples(controller, LOG_SAMPLES, &result->collection);
    if (controller_is_due(controller, controller->job->eval.every))
        recording_evaluate(controller, metrics);
    saving_begin_if_due(controller, metrics);
    run_folder_append(controller->setup->folder, LOG_METRICS, metrics);
    json_decref(controller->metrics);
    controller->metrics = metrics;
    check_divergence(controller, result);
}
