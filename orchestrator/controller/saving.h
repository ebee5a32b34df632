// The controller's part in checkpoints.
#pragma once

#include "orchestrator/controller/state.h"

// Takes up what was saved with the checkpoint that the job resumes from.
void saving_resume(Controller *controller);
void saving_if_due(Controller *controller);
// Returns once a checkpoint of the last step is whole, or says why there is none.
bool saving_now(Controller *controller, Error *error);
