// What replanning and rescales work with.
#pragma once

#include "orchestrator/controller/checkpointer.h"
#include "orchestrator/episodes/collector.h"

typedef struct Replanner Replanner;

typedef struct {
    Run *run;
    Collector *collector;       // of the training prompts, which knows the samplers' speeds
    Checkpointer *checkpointer; // for a relaunch
    Job requested;              // a shallow copy of the job, with the layout that the user last asked for
    Replanner *replanner;       // NULL where there is nothing to plan with
} Placing;
