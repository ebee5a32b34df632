// The controller's part in the export at a job's end.
#pragma once

#include "orchestrator/controller/run.h"

// Leads the trainers through its stages, if the job asks for one. Only those that are still at work owe an
// answer, so a slow disk may take as long as it makes progress. A failure ends the job.
void export_model(Run *run);
