// history.jsonl, which says what made a run's results. Each line has the `step` from which it held, the
// `changes` since the line before, the `edited_files`, a hash of each of the `files`, and all `settings`.
#pragma once

#include "orchestrator/spec/job.h"

#define HISTORY_FILE "history.jsonl"

typedef struct {
    json_t *lines; // an array
    json_t *files; // of this launch: hashes by path
} History;

// Also hashes the job's reward and tool files. `stored` is the folder's job.yaml or NULL, and stands in for
// the history of a run that has none.
History history_open(const char *run, const Job *job, const Job *stored);
void history_close(History *history);
void history_add_data(History *history, const char *location, uint64_t hash);

// Refuses a change that a resumed run could not honour.
bool history_check_resume(const History *history, const Job *job, Error *error);
// For a run that starts again: whether this job would make other results than the folder has.
bool history_differs(const History *history, const Job *job, bool counts_steps);
// Where the run was when it was last launched, or NULL if that is not known. The caller frees it.
char *history_last_output(const char *run);
// The settings of the last launch, or NULL.
json_t *history_last_settings(const History *history);

// With no step left, it refuses a change that would bear on the results.
bool history_check_finished(const History *history, const Job *job, int32_t steps_done, Error *error);
// Forgets what held after `steps_done`, says what this launch changes, and stores that. Returns what job.yaml
// is to hold, which the caller releases, or NULL after an error.
json_t *history_begin(History *history, const char *run, const Job *job, const char *output,
                      int32_t steps_done, Error *error);
