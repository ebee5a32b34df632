// How long to sleep between polls. MPI's own waits spin, which takes cores from ranks that compute.
#pragma once

#include "base/clock.h"
#include "base/integers.h"

// A small part of the time since anything happened, so sleeping lengthens a wait by no more than that.
static inline double backoff_pause(double last_progress) {
    const double shortest = 20e-6, longest = 4e-3;
    double pause = (clock_now() - last_progress) / 16;
    return LARGER(shortest, SMALLER(pause, longest));
}
