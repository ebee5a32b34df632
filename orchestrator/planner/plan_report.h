// What `baton plan` prints for a job that fits.
#pragma once

#include "orchestrator/planner/study.h"

typedef struct {
    const Study *study;
    const json_t *notes; // sentences on what was assumed, and what would be better
} PlanReport;

void plan_report_text(PlanReport report, Buffer *out);
json_t *plan_report_json(PlanReport report);
