#include "orchestrator/controller/controller.h"

#include "base/log.h"
#include "orchestrator/controller/metrics.h"
#include "orchestrator/controller/progress.h"

typedef struct {
    const ControllerSetup *setup;
    const Job *job;
    Crew crew;
    Progress progress;
    double lap_start;
    int32_t steps_skipped; // in a row
    Collection first_evaluation, last_evaluation;
} Controller;

// The seconds since the last call.
static double lap(Controller *controller) {
    double before = controller->lap_start;
    controller->lap_start = crew_now(&controller->crew);
    return controller->lap_start - before;
}

// Whole groups come first, since a sample's advantage means little without the others.
static void log_samples(Controller *controller, LogFile log, const Collection *collection, int32_t step) {
    int32_t wanted = controller->job->log.samples;
    for (int32_t i = 0; i < collection->count && (wanted == JOB_ALL || i < wanted); i++) {
        json_t *line = metrics_of_sample(collection, i, step);
        run_folder_append(controller->setup->folder, log, line);
        json_decref(line);
    }
}

// Adds its figures to `step_metrics`, unless that is NULL.
static void evaluate(Controller *controller, int32_t step, json_t *step_metrics) {
    const ControllerSetup *setup = controller->setup;
    if (setup->eval->count == 0)
        return;
    Collection *collection = step == 0 ? &controller->first_evaluation : &controller->last_evaluation;
    collection_free(collection);
    lap(controller);
    *collection =
        collection_admit(setup->eval, 0, (int32_t)setup->eval->count, controller->job->eval.samples);
    collection_collect(collection, &controller->crew);
    json_t *metrics = metrics_of_evaluation(collection, step, lap(controller));
    run_folder_append(setup->folder, LOG_EVALUATIONS, metrics);
    log_samples(controller, LOG_EVAL_SAMPLES, collection, step);
    progress_evaluation(&controller->progress, metrics);
    if (step_metrics)
        json_object_update(step_metrics, metrics);
    json_decref(metrics);
}

static void warn_of_trouble(Controller *controller, const StepResult *result) {
    if (result->learned.skipped_updates == 0 && result->collection.failed_rewards == 0)
        return;
    progress_end_line(&controller->progress);
    if (result->learned.skipped_updates > 0)
        log_warning("step %d: skipped %d of %d updates, whose gradient was not finite", result->step,
                    result->learned.skipped_updates, result->learned.updates);
    if (result->collection.failed_rewards > 0)
        log_warning("step %d: scoring crashed or timed out for %d of %d samples, whose reward is 0",
                    result->step, result->collection.failed_rewards, result->collection.count);
}

// Weights that give no finite gradient will not mend, and must not be exported as a result.
static void check_divergence(Controller *controller, const StepResult *result) {
    enum { PATIENCE = 10 };
    bool was_skipped = result->learned.skipped_updates == result->learned.updates;
    controller->steps_skipped = was_skipped ? controller->steps_skipped + 1 : 0;
    if (controller->steps_skipped == PATIENCE)
        fatal("the model has diverged: no gradient since step %d was finite; try a lower trainer.lr",
              result->step - PATIENCE);
}

static bool is_due(const Job *job, int32_t step, int32_t every) {
    return step == job->steps || (every > 0 && step % every == 0);
}

static void save(Controller *controller, int32_t step) {
    const Job *job = controller->job;
    if (job->checkpoint.every == 0 || !is_due(job, step, job->checkpoint.every))
        return;
    run_folder_sync(controller->setup->folder);
    crew_call_trainers(&controller->crew, &(Message){MESSAGE_SAVE, .step = step});
}

static void record(Controller *controller, const StepResult *result) {
    json_t *metrics = metrics_of_step(result);
    progress_step(&controller->progress, metrics);
    warn_of_trouble(controller, result);
    log_samples(controller, LOG_SAMPLES, &result->collection, result->step);
    if (is_due(controller->job, result->step, controller->job->eval.every))
        evaluate(controller, result->step, metrics);
    run_folder_append(controller->setup->folder, LOG_METRICS, metrics);
    json_decref(metrics);
    check_divergence(controller, result);
    save(controller, result->step);
}

static void run_step(Controller *controller, int32_t step) {
    const JobRollout *rollout = &controller->job->rollout;
    Crew *crew = &controller->crew;
    StepResult result = {step, crew->placement};
    StepTimes *times = &result.times;
    lap(controller);

    int64_t first_prompt = (int64_t)(step - 1) * rollout->prompts;
    result.collection =
        collection_admit(controller->setup->train, first_prompt, rollout->prompts, rollout->group);
    collection_collect(&result.collection, crew);
    times->rollout = lap(controller);

    learning_score(&result.collection, crew);
    times->reference = lap(controller);

    result.learned = learning_train(&result.collection, crew, step);
    times->train = lap(controller);

    result.published = crew_call_workers(crew, &(Message){MESSAGE_PUBLISH});
    times->sync = lap(controller);

    times->step = times->rollout + times->reference + times->train + times->sync;
    record(controller, &result);
    collection_free(&result.collection);
}

static void finish(Controller *controller) {
    progress_end_line(&controller->progress);
    if (controller->job->export.dtype != JOB_EXPORT_NONE) {
        crew_call_trainers(&controller->crew, &(Message){MESSAGE_EXPORT});
        log_info("the trained model is in %s/model", controller->job->output);
    }
    if (controller->first_evaluation.count > 0 && controller->last_evaluation.count > 0)
        progress_compare(&controller->first_evaluation, &controller->last_evaluation);
    collection_free(&controller->first_evaluation);
    collection_free(&controller->last_evaluation);
    crew_dismiss(&controller->crew);
}

void controller_run(const ControllerSetup *setup) {
    const Job *job = setup->job;
    Controller controller = {setup, job,
                             crew_create(setup->link, job, setup->outline, setup->placement, setup->ranks),
                             progress_create(job->steps)};
    if (setup->steps_done == 0) {
        evaluate(&controller, 0, NULL);
        if (job->steps == 0)
            save(&controller, 0);
    }
    for (int32_t step = setup->steps_done + 1; step <= job->steps; step++)
        run_step(&controller, step);
    finish(&controller);
}
