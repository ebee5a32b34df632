// What all parts of the controller know of the run: its inputs, its workers, and how far it is.
#pragma once

#include "orchestrator/planner/survey.h"
#include "orchestrator/rpc/workers.h"
#include "orchestrator/store/run_folder.h"

typedef struct {
    const Job *job;
    const JobSizes *sizes;
    const Placement *placement; // to begin with
    const Prompts *train, *eval;
    RunFolder *folder;
    Link *link;
    int32_t ranks;
    const Process *processes;  // [ranks]
    int32_t steps_done;        // by the checkpoint that the workers hold,
    const json_t *saved_state; // and what the controller saved with it, or NULL
    const Survey *surveys;     // [ranks] or NULL, which leaves the planner out
} ControllerSetup;

typedef enum {
    RUN_STARTING,
    RUN_SAMPLING,
    RUN_SCORING,
    RUN_TRAINING,
    RUN_SYNCING,
    RUN_RECORDING,
    RUN_EVALUATING,
    RUN_CHECKPOINTING,
    RUN_RESCALING,
    RUN_EXPORTING,
    RUN_PHASES
} RunPhase;

// As the status and the trace show them.
extern const char *const run_phase_names[RUN_PHASES];

// An update in which no token has an advantage is flat. The policy then learns from its KL and entropy terms
// alone, whose gradient may be a millionth of the usual one, so such updates have ranges of their own.
typedef enum { RANGES_POLICY, RANGES_FLAT_POLICY, RANGES_CRITIC, RANGE_SETS } RangeSet;

// It must not move.
typedef struct {
    const ControllerSetup *setup;
    const Job *job;
    Placement placement; // which `workers` points to
    Workers workers;
    int32_t step;                          // the last one that is done,
    json_t *metrics;                       // and its metrics, or NULL
    Exponents gradient_ranges[RANGE_SETS]; // each is empty until an update has used it
    bool is_stopping;
    RunPhase phase;
    double phase_began;
    double seconds[RUN_PHASES]; // since the last step was recorded
} Run;

void run_open(Run *run, const ControllerSetup *setup);
// Tells every rank to quit.
void run_close(Run *run);

// Begins a phase, and returns the seconds that the one before it took.
double run_enter(Run *run, RunPhase phase);
// Whether something that happens every so many steps, and after the last, is due.
bool run_is_due(const Run *run, int32_t every);
