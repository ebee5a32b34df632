// The learning rate of each step.
#pragma once

#include "trainer/settings.h"

#include <stdint.h>

typedef struct {
    ScheduleKind kind;
    double peak, floor;
    int32_t warmup_steps, steps;
} Schedule;

// Steps count from 1. The rate rises to its peak at the last warm-up step, and a decay would reach
// the floor one step after the last, so that no step is wasted at a rate of 0.
double schedule_rate(Schedule schedule, int32_t step);
