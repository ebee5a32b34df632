// What `baton plan` prints for a job that fits.
#pragma once

#include "orchestrator/planner/job_plan.h"

typedef struct {
    const JobPlan *plan;
    const json_t *notes; // sentences on what was assumed, and what would be better
} PlanReport;

void plan_report_text(PlanReport report, Buffer *out);
json_t *plan_report_json(PlanReport report);
