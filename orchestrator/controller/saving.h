// The controller's part in checkpoints. Workers take snapshots and write their shares while training goes
// on. When the last has reported they assemble the files, and then the checkpoint is committed. One is under
// way at a time.
#pragma once

#include "orchestrator/controller/state.h"

// Also takes up what was saved with the checkpoint that the job resumes from.
void saving_open(Controller *controller);
// Waits for what is under way. The job fails here if it should have a checkpoint of its last step, and has
// none.
void saving_close(Controller *controller);

// If a checkpoint of the last step is due, returns once its snapshots are taken, and adds the time to
// `metrics`, unless that is NULL.
void saving_begin_if_due(Controller *controller, json_t *metrics);
// Says that the logs hold the last step. No checkpoint is committed ahead of them.
void saving_allow_commit(Controller *controller);

// Returns once no save is under way. False if the last one failed, which has been logged.
bool saving_wait(Controller *controller, Error *error);
// Returns once a checkpoint of the last step is whole, or says why there is none.
bool saving_now(Controller *controller, Error *error);
