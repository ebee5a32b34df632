// The controller's part in the export at a job's end.
#pragma once

#include "orchestrator/controller/state.h"

// Leads the trainers through its stages. Only those that are still at work owe an answer, so a slow disk may
// take as long as it makes progress. A failure ends the job.
void exporting_run(Controller *controller);
