// Ranks that compute nothing, but send what real ones would and take about as long, in virtual time.
#pragma once

#include "orchestrator/data/prompts.h"
#include "tests/simulator/network.h"

// Virtual seconds of a step's phases.
typedef struct {
    double rollout, reference, train;
} Forecasts;

typedef struct StandIn StandIn;

// It must not move.
typedef struct {
    const Prompts *prompts;
    double mean_tokens; // of a completion; lengths are log-normal
    Forecasts seconds;
    Network network;
    TokenList text; // which completions are cut from
    StandIn *ranks;
} StandIns;

// Set the fields before `network` first. Every role has TP 1.
void stand_ins_start(StandIns *self, int32_t ranks);
void stand_ins_free(StandIns *self);
