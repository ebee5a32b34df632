// The files of a run's folder that rank 0 writes.
#pragma once

#include "orchestrator/job/job.h"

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
    int32_t max_tp; // of the run that is being resumed, or 0
    FILE *lock;
    FILE *logs[LOG_COUNT];
} RunFolder;

// The paths of a run's checkpoints, of its trace and of a log. The caller frees them.
char *run_folder_shelf(const char *run);
char *run_folder_trace(const char *run);
char *run_folder_log(const char *run, LogFile log);

// Refuses a folder that another job is using, or whose run this job can neither resume nor replace
// without loss. It changes nothing. Close the folder after a failure too.
bool run_folder_claim(RunFolder *folder, const Job *job, Error *error);
// Writes job.yaml, and drops what was logged or saved after `step`, which is about to be done again.
bool run_folder_begin(RunFolder *folder, int32_t step, Error *error);
void run_folder_close(RunFolder *folder);

// A step's metrics gain `unix_time`. A failure to write is fatal.
void run_folder_append(RunFolder *folder, LogFile log, json_t *line);
// Call it before a checkpoint is committed, so that no checkpoint is ahead of the logs.
void run_folder_sync(RunFolder *folder);
