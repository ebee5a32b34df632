// The choice of what a rank keeps in host memory. Workers make it from dry runs, and the planner from its
// rough figures, by this one rule.
#pragma once

#include <stdbool.h>

typedef struct {
    bool optimizer; // the master weights and moments of every learner
    bool frozen;    // the weights of frozen models such as the reference, between their phases
} Offload;

// What comes of one choice.
typedef struct {
    bool fits_device, fits_host;
    double recomputed; // the tokens of a step that the rank's learners compute again, as whole passes
} OffloadOutcome;

typedef OffloadOutcome (*OffloadTrial)(void *context, Offload offload);

// A choice between two bounds. The optimizer goes only if it must, since its state crosses the bus twice in
// each update. Frozen weights also go if that spares enough recomputation. Where nothing fits, it is the
// least that the device allows, or else `most`.
Offload offload_choose(Offload least, Offload most, OffloadTrial trial, void *context);
