// How long to sleep between polls. MPI's own waits spin, which takes cores from ranks that compute.
#pragma once

#include "base/clock.h"
#include "base/integers.h"

// A small part of the time since anything happened, so sleeping lengthens a wait by no more than that.
// Past `usual` the part is far smaller, so only a rank with nothing to do for seconds sleeps longer.
static inline double backoff_pause(double last_progress) {
    const double shortest = 20e-6, usual = 4e-3, longest = 20e-3;
    double waited = clock_now() - last_progress;
    double pause = LARGER(SMALLER(waited / 16, usual), SMALLER(waited / 1024, longest));
    return LARGER(shortest, pause);
}
