// A run as its readers see it. Every sink, the page and the commands that export a run take what they show
// from the run's logs, and from nothing else. So they agree with each other, also after a resume.
#pragma once

#include "base/memory.h"
#include "orchestrator/store/log_reader.h"
#include "orchestrator/store/run_folder.h"

typedef struct {
    char *folder;
    char *name;    // the last part of its path, in UTF-8
    int32_t steps; // that the job is to take, or 0 if that is not known
} RunView;

RunView run_view_create(const char *folder, int32_t steps);
// For a folder that a user names. After a failure there is nothing to free.
bool run_view_open(RunView *run, const char *folder, Error *error);
void run_view_free(RunView *run);

LogReader run_view_log(const RunView *run, LogFile log);
// An array, which the caller releases.
json_t *run_view_rows(const RunView *run, LogFile log);

// The points of the curves: the evaluation before training, as step 0, and then each step's metrics.
typedef struct {
    LogReader metrics;
    const RunView *run; // NULL once step 0 is behind it
} CurveReader;

// `offset` is 0, or where an earlier reader's `metrics` stood.
CurveReader curve_reader_open(const RunView *run, int64_t offset);
// The caller releases the row. NULL if there is no more for now.
json_t *curve_reader_next(CurveReader *reader);
// The same, but it waits for a row until the descriptor `ending` can be read.
json_t *curve_reader_await(CurveReader *reader, int ending);
void curve_reader_close(CurveReader *reader);
