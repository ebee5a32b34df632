// The files of a run's folder that rank 0 writes.
#pragma once

#include "comm/world.h"
#include "orchestrator/data/prompts.h"
#include "orchestrator/store/held_folder.h"
#include "orchestrator/store/run_history.h"
#include "reshard/checkpoint/manifest.h"

#include <stdio.h>

typedef enum {
    LOG_METRICS,
    LOG_SAMPLES,
    LOG_EVALUATIONS,
    LOG_EVAL_SAMPLES,
    LOG_LAUNCHES,
    LOG_DECISIONS,
    LOG_COUNT
} LogFile;

typedef struct {
    const Job *job;
    HeldFolder held;              // on every rank, from the moment that the folder exists
    char *output;                 // as the job gave it
    RunId id;                     // by the folder or its checkpoints, when it was claimed
    bool had_job, had_checkpoint; // when it was claimed
    History history;
    FILE *lock;
    FILE *logs[LOG_COUNT];
} RunFolder;

// The paths of a run's checkpoints, of its trace and of a log. The caller frees them.
char *run_folder_checkpoints(const char *run);
char *run_folder_trace(const char *run);
char *run_folder_log(const char *run, LogFile log);

// Whether a run has begun in this folder.
bool run_folder_exists(const char *run);
// A run's own job.yaml stands for the folder that it is in, also once that has been moved or copied. Returns
// the override that says so, which the caller frees, or NULL for any other file and for one whose `output`
// was edited.
char *run_folder_own_output(const char *job_path);

// Refuses a folder that another job is using, or whose run this job can neither resume nor replace
// without loss. It changes nothing. Close the folder after a failure too.
bool run_folder_claim(RunFolder *folder, const Job *job, Error *error);
// Adds the files of those prompts to the run's history. Call it before run_folder_begin.
void run_folder_note_data(RunFolder *folder, const Prompts *prompts);
// Writes job.yaml and the history, and drops what was logged or saved after `step`, which is about to be done
// again.
bool run_folder_begin(RunFolder *folder, int32_t step, Error *error);
// All ranks call it, after rank 0's claim and after its begin. Once the folder exists each holds it, and the
// job's `output` becomes the path of that hold.
bool run_folder_share(RunFolder *folder, World *world, Job *job, Error *error);
void run_folder_close(RunFolder *folder);

// Names the run in the controller's state, for a checkpoint.
void run_folder_sign(const RunFolder *folder, json_t *state);
// Refuses a checkpoint that names another run than the folder `run` holds.
bool run_folder_owns(const char *run, const char *checkpoint, const Manifest *manifest, Error *error);

// Ends the job if its folder has been deleted or replaced. The next two do so too.
void run_folder_check(const RunFolder *folder);
// A step's metrics gain `unix_time`. A failure to write is fatal.
void run_folder_append(RunFolder *folder, LogFile log, json_t *line);
// Call it before a checkpoint is committed, so that no checkpoint is ahead of the logs.
void run_folder_sync(RunFolder *folder);
