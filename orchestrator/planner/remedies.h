// Changes to a job, each planned in its turn, that would let it fit.
#pragma once

#include "orchestrator/planner/job_plan.h"

// For a job that does not fit: the memory that is missing, and a line for each change that would do.
void remedies_describe(const JobPlan *plan, const Assumptions *assumptions, Buffer *out);
