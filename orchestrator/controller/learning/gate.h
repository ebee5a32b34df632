// The teacher's gate: a teacher answers each prompt of a step, and teaches only those that it does well on.
#pragma once

#include "orchestrator/controller/reporting/progress.h"
#include "orchestrator/episodes/collector.h"

// Sets `fails_gate` of each group. `teacher` collects from the same source, on the teacher's role.
void gate_judge(Collector *teacher, Collection *collection, Progress *progress, int32_t step);
