// The controller's part in checkpoints. Workers take snapshots and write their shares while training goes
// on. When the last has reported they assemble the files, and then the checkpoint is committed. One is under
// way at a time.
#pragma once

#include "orchestrator/controller/run.h"
#include "reshard/checkpoint/store.h"

#include <pthread.h>

// It must not move.
typedef struct {
    Run *run;
    const int64_t *position; // in the data, which is all that the controller has to save
    char *store;
    int32_t saved_step; // of the newest checkpoint, or -1
    int32_t failures;   // of saves that were due, in a row
    pthread_t pruner;   // removes old checkpoints, which takes seconds
    bool is_pruning;

    // Of the save that is under way, or else of the last.
    bool is_under_way, is_due, may_commit, has_failed;
    int32_t reports_owed;
    VECTOR(Address) assemblers; // writers that wait until all have written their shares
    Manifest manifest;
    Error error;
} Checkpointer;

// Sets `*position` from the checkpoint that the job resumes from.
void checkpointer_open(Checkpointer *self, Run *run, int64_t *position);
// Waits for what is under way. The job fails here if it should have a checkpoint of its last step, and has
// none.
void checkpointer_close(Checkpointer *self);

bool checkpointer_is_due(const Checkpointer *self);
// For one that is due. Returns once its snapshots are taken, and adds the time to `metrics`, unless that is
// NULL.
void checkpointer_begin(Checkpointer *self, json_t *metrics);
// Says that the logs hold the last step. No checkpoint is committed ahead of them.
void checkpointer_allow_commit(Checkpointer *self);

// Returns once no save is under way. False if the last one failed, which has been logged.
bool checkpointer_wait(Checkpointer *self, Error *error);
// Returns once a checkpoint of the last step is whole, or says why there is none.
bool checkpointer_save_now(Checkpointer *self, Error *error);
