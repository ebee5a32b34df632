#include "orchestrator/controller/reporting/recorder.h"

#include "base/log.h"
#include "base/trace.h"
#include "orchestrator/controller/reporting/reward_metrics.h"

#include <string.h>

void recorder_open(Recorder *recorder, Run *run) {
    *recorder = (Recorder){run, progress_create(run->job->steps)};
    gpu_meter_open(&recorder->gpus, &run->workers);
}

void recorder_close(Recorder *recorder) {
    gpu_meter_close(&recorder->gpus);
}

// Whole groups come first, since a sample's advantage means little without the others.
void record_samples(const Run *run, LogFile log, const EpisodeBatch *batch) {
    int32_t wanted = run->job->log.samples;
    for (int32_t i = 0; i < batch->count && (wanted == JOB_ALL || i < wanted); i++) {
        json_t *line = metrics_of_sample(batch, i, run->step);
        run_folder_append(run->setup->folder, log, line);
        json_decref(line);
    }
}

static StepTimes take_times(Run *run) {
    run_enter(run, RUN_RECORDING);
    StepTimes times = {.rollout = run->seconds[RUN_SAMPLING],
                       .reference = run->seconds[RUN_SCORING],
                       .train = run->seconds[RUN_TRAINING],
                       .sync = run->seconds[RUN_SYNCING]};
    times.step = times.rollout + times.reference + times.train + times.sync;
    memset(run->seconds, 0, sizeof run->seconds);
    trace_record(TRACK_STEP, "step", run->phase_began - times.step, run->phase_began, run->step);
    return times;
}

json_t *recorder_describe_step(Recorder *recorder, StepResult *result) {
    result->times = take_times(recorder->run);
    json_t *metrics = metrics_of_step(result);
    gpu_meter_add_metrics(&recorder->gpus, metrics);
    reward_metrics_add_pools(metrics, &recorder->run->workers);
    progress_step(&recorder->progress, metrics);
    const Learned *policy = &result->learned.policy;
    if (policy->skipped_updates > 0)
        log_warning("step %d: skipped %d of %d updates, whose gradient was not finite", result->step,
                    policy->skipped_updates, policy->updates);
    record_samples(recorder->run, LOG_SAMPLES, &result->batch);
    return metrics;
}

// Weights that give no finite gradient will not mend, and must not be exported as a result.
static void check_divergence(Recorder *recorder, const StepResult *result) {
    enum { PATIENCE = 10 };
    const Learned *policy = &result->learned.policy;
    bool was_skipped = policy->updates > 0 && policy->skipped_updates == policy->updates;
    recorder->steps_skipped = was_skipped ? recorder->steps_skipped + 1 : 0;
    if (recorder->steps_skipped == PATIENCE)
        fatal("the model has diverged: no gradient since step %d was finite; try a lower trainer.lr",
              result->step - PATIENCE);
}

void recorder_write_step(Recorder *recorder, const StepResult *result, json_t *metrics) {
    Run *run = recorder->run;
    run_folder_append(run->setup->folder, LOG_METRICS, metrics);
    json_decref(run->metrics);
    run->metrics = metrics;
    check_divergence(recorder, result);
}
