// The metrics time/floor/ and time/floor_share/: the least time that each phase of a step could have taken.
#pragma once

#include "orchestrator/controller/reporting/metrics.h"

// It leaves out a phase on devices whose peak rates are not known.
void floors_add(json_t *metrics, const Run *run, const StepResult *result);
