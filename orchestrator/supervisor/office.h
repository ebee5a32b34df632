// The supervisor's place in the run's control folder. It shows that the job lives on between two launches.
#pragma once

#include "orchestrator/spec/job.h"
#include "orchestrator/store/held_folder.h"
#include "orchestrator/store/presence.h"

// In the run's folder: the job without its secrets.
#define OFFICE_JOB_COPY "control/launch.yaml"

typedef struct {
    const Job *job; // as the user gave it
    HeldFolder run; // once the folder is known to be the job's
    RunId id;       // empty until it is known
    ControlFolder folder;
    Presence presence;
    bool has_job_copy;
} Office;

// Refuses a folder that has another supervisor. It changes nothing in one that is not yet a run's.
bool office_open(Office *office, const Job *job, Error *error);
// Moves in, if office_open could not. Call it once the job has the folder, which it found at `place`.
void office_settle(Office *office, const char *id, const char *place);
void office_close(Office *office);

// The folder's name at this moment, which the caller frees. NULL if it has been deleted or replaced.
char *office_place(const Office *office, Error *error);

// Call it every second or so. True if `baton stop` has called.
bool office_attend(Office *office);
// Answers the user who waits for a rescale. `refusal` is NULL if it has worked.
void office_report(const Office *office, const char *ticket, const char *refusal);
// Removes what a rank 0 that was killed has left.
void office_tidy(Office *office);
