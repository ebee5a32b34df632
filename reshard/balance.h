// Shares out sending among the devices that could do it, so that the busiest has little.
#pragma once

#include "base/memory.h"

typedef struct {
    int32_t device;
    int32_t units; // its part of the duty
} Candidate;

// Equal units of sending, each of which any of the candidates can take.
typedef struct {
    size_t first;      // in Duties.candidates
    int32_t count;     // of candidates
    int32_t preferred; // if not 0, so many at the front get it all, unless that is uneven
    int32_t units;
    int64_t unit_bytes;
} Duty;

typedef struct {
    VECTOR(Duty) list;
    VECTOR(Candidate) candidates;
} Duties;

// Fills in each candidate's units, which must start as 0.
void duties_balance(Duties *duties, int32_t devices);
