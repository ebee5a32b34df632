// Which of several weighted sets gives the prompt at each position.
#pragma once

#include <stdint.h>

typedef struct {
    int32_t set;
    int64_t position; // how many earlier positions took from that set
} MixturePlace;

// The sets take turns as evenly as can be: in any run of positions, each is within `count` of its share.
// Weights are positive.
MixturePlace mixture_at(const double *weights, int32_t count, int64_t position);
