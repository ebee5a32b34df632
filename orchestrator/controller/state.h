// What the parts of the controller share.
#pragma once

#include "base/trace.h"
#include "orchestrator/controller/controller.h"
#include "orchestrator/controller/reporting/gpu_meter.h"
#include "orchestrator/controller/reporting/progress.h"
#include "orchestrator/episodes/collector.h"

// A user's command that waits for the end of a step.
typedef struct {
    int64_t tag;
    json_t *command;
} Order;

typedef struct Replanner Replanner;
typedef struct Saving Saving;

// It must not move.
typedef struct {
    const ControllerSetup *setup;
    const Job *job;
    Job stop_requests;   // a shallow copy of the job, with the layout that the user last asked for
    Placement placement; // which the workers points to
    Workers workers;
    Collector training, evaluation;
    Collector gate; // open only if the teacher has one
    Progress progress;
    GpuMeter gpus;
    Saving *saving;
    Replanner *replanner; // NULL where there is nothing to plan with

    int32_t step;       // the last one that is done,
    json_t *metrics;    // and its metrics, or NULL
    int32_t saved_step; // of the newest checkpoint, or -1
    const char *phase;
    double phase_began;
    int32_t steps_skipped; // in a row
    Collection first_evaluation, last_evaluation;

    VECTOR(Order) orders;
    bool is_stopping;
} Controller;

// Begins a phase, and returns the seconds that the one before it took.
static inline double controller_enter(Controller *controller, const char *phase) {
    double before = controller->phase_began, now = workers_now(&controller->workers);
    if (before > 0)
        trace_record(TRACK_CONTROLLER, controller->phase, before, now, 0);
    controller->phase = phase;
    controller->phase_began = now;
    return now - before;
}

// Whether something that happens every so many steps, and after the last, is due.
static inline bool controller_is_due(const Controller *controller, int32_t every) {
    return controller->step == controller->job->steps || (every > 0 && controller->step % every == 0);
}
