// What `baton status` learns of a running job.
#pragma once

#include "orchestrator/controller/run.h"

// Adds its keys to an object.
void status_describe(const Run *run, json_t *status);
// For each role that the job has: its ranks, tp and dp. The caller releases it.
json_t *status_of_placement(const Placement *placement);
