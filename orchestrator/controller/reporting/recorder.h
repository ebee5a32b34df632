// What the controller writes and shows of a step.
#pragma once

#include "orchestrator/controller/reporting/gpu_meter.h"
#include "orchestrator/controller/reporting/metrics.h"
#include "orchestrator/controller/reporting/progress.h"

// It must not move.
typedef struct {
    Run *run;
    Progress progress;
    GpuMeter gpus;
    int32_t steps_skipped; // in a row
} Recorder;

void recorder_open(Recorder *recorder, Run *run);
void recorder_close(Recorder *recorder);

// For the step that is just done: sets its times, shows it, and logs its samples. Returns its metrics, for
// others to add theirs.
json_t *recorder_describe_step(Recorder *recorder, StepResult *result);
// Takes the metrics over, and logs them. It ends a job that has diverged.
void recorder_write_step(Recorder *recorder, const StepResult *result, json_t *metrics);

// As many as `log.samples` asks for.
void record_samples(const Run *run, LogFile log, const EpisodeBatch *batch);
