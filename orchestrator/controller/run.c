#include "orchestrator/controller/run.h"

#include "base/trace.h"

const char *const run_phase_names[RUN_PHASES] = {
    [RUN_STARTING] = "start-up",     [RUN_SAMPLING] = "rollout",
    [RUN_SCORING] = "reference",     [RUN_TRAINING] = "training",
    [RUN_SYNCING] = "sync",          [RUN_RECORDING] = "recording",
    [RUN_EVALUATING] = "evaluation", [RUN_CHECKPOINTING] = "checkpoint",
    [RUN_RESCALING] = "rescale",     [RUN_EXPORTING] = "export"};

void run_open(Run *run, const ControllerSetup *setup) {
    *run = (Run){setup, setup->job, placement_clone(setup->placement), .step = setup->steps_done};
    run->workers = workers_create(setup->link, setup->job, setup->sizes, &run->placement, setup->ranks);
}

void run_close(Run *run) {
    json_decref(run->metrics);
    for (RangeSet set = 0; set < RANGE_SETS; set++)
        free(run->gradient_ranges[set].items);
    workers_dismiss(&run->workers, run->is_stopping ? EXIT_STOPPED : EXIT_DONE);
    placement_free(&run->placement);
}

double run_enter(Run *run, RunPhase phase) {
    double before = run->phase_began, now = workers_now(&run->workers);
    if (before > 0)
        trace_record(TRACK_CONTROLLER, run_phase_names[run->phase], before, now, 0);
    run->seconds[run->phase] += now - before;
    run->phase = phase;
    run->phase_began = now;
    return now - before;
}

bool run_is_due(const Run *run, int32_t every) {
    return run->step == run->job->steps || (every > 0 && run->step % every == 0);
}
