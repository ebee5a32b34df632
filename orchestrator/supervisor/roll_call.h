// Which ranks of a launch still give signs of life.
#pragma once

#include "orchestrator/spec/job.h"

typedef struct {
    double silence; // in seconds
    char phase[32]; // empty until it is heard
} Answerer;

typedef struct {
    Answerer *ranks;
    int32_t count;
    double limit, called_at;
} RollCall;

// The caller frees `ranks`.
RollCall roll_call_create(const Job *job, int32_t ranks);
void roll_call_hear(RollCall *roll, const json_t *note);
// Call it at least once a second. False if ranks have been silent for too long, which the error names.
bool roll_call_check(RollCall *roll, Error *error);
