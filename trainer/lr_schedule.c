#include "trainer/lr_schedule.h"

#include <math.h>

double schedule_rate(Schedule schedule, int32_t step) {
    if (step <= schedule.warmup_steps)
        return schedule.peak * step / schedule.warmup_steps;
    if (schedule.kind == SCHEDULE_CONSTANT)
        return schedule.peak;
    double done = (double)(step - 1 - schedule.warmup_steps) / (schedule.steps - schedule.warmup_steps);
    double left = schedule.kind == SCHEDULE_LINEAR ? 1 - done : (1 + cos(M_PI * done)) / 2;
    return schedule.floor + (schedule.peak - schedule.floor) * left;
}
