// A job planned on paper, for `baton plan`: no rank runs, and no device is needed.
#pragma once

#include "orchestrator/planner/choice.h"
#include "orchestrator/planner/survey.h"

// What the plan rests on besides the job.
typedef struct {
    const Assets *assets;
    Prompts train, eval; // where they could not be read, only `longest` and `count` are set
    double mean_prompt;
    double mean_length; // of a completion, or 0 for its limit
    double env_seconds;
    DeviceKind device;
    Cluster described;      // by a file; or else
    VECTOR(Survey) surveys; // one for each device here
} Premises;

// It points into itself, so it must not move.
typedef struct {
    Job job; // a shallow copy
    Placement plain;
    Outline outline;
    Problem problem;
    Choice choice;
} Study;

// The ranks that the job would be launched on.
int32_t premises_ranks(const Premises *premises, const Job *job);

// Plans for `ranks`. Beyond the cluster's own, its devices are repeated. A job that cannot fit gives a
// choice with no proposals, and is no error. Free the study after a failure too.
bool study_make(Study *study, const Job *job, const Premises *premises, int32_t ranks, double within,
                Error *error);
void study_free(Study *study);

static inline bool study_fits(const Study *study) {
    return study->choice.proposals.count > 0;
}

static inline const Proposal *study_best(const Study *study) {
    return study->choice.proposals.items;
}
