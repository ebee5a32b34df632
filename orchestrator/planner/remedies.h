// Changes to a job, each planned in its turn, that would let it fit or make it faster.
#pragma once

#include "orchestrator/planner/job_plan.h"

// For a job that does not fit: the memory that is missing, and a line for each change that would do.
void remedies_describe(const JobPlan *plan, const Assumptions *assumptions, Buffer *out);

// For a job that fits: a higher max_tp that makes it clearly faster, or 0, and the step with it.
int32_t remedies_better_max_tp(const JobPlan *plan, const Assumptions *assumptions, double *step);
