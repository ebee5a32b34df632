// The supervisor's place in the run's control folder. It shows that the job lives on between two launches.
#pragma once

#include "orchestrator/job/job.h"
#include "orchestrator/operator/presence.h"

typedef struct {
    const Job *job; // as the user gave it
    ControlFolder folder;
    Presence presence;
    char *job_copy; // the path of a file that holds `job`, or NULL
} Office;

// Refuses a folder that has another supervisor. It changes nothing in one that is not yet a run's.
bool office_open(Office *office, const Job *job, Error *error);
// Moves in, if office_open could not. Call it once the job has the folder.
void office_settle(Office *office);
void office_close(Office *office);

// Call it every second or so. True if `baton stop` has called.
bool office_attend(Office *office);
// Answers the user who waits for a rescale. `refusal` is NULL if it has worked.
void office_report(const Office *office, const char *ticket, const char *refusal);
// Removes what a rank 0 that was killed has left.
void office_tidy(const Office *office);
