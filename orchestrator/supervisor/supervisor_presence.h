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
} SupervisorPresence;

// Refuses a folder that has another supervisor. It changes nothing in one that is not yet a run's.
bool supervisor_presence_open(SupervisorPresence *own_presence, const Job *job, Error *error);
// Moves in, if supervisor_presence_open could not. Call it once the job has the folder, which it found at
// `place`.
void supervisor_presence_settle(SupervisorPresence *own_presence, const char *id, const char *place);
void supervisor_presence_close(SupervisorPresence *own_presence);

// The folder's name at this moment, which the caller frees. NULL if it has been deleted or replaced.
char *supervisor_presence_place(const SupervisorPresence *own_presence, Error *error);

// Call it every second or so. True if `baton stop` has called.
bool supervisor_presence_attend(SupervisorPresence *own_presence);
// Answers the user who waits for a rescale. `refusal` is NULL if it has worked.
void supervisor_presence_report(const SupervisorPresence *own_presence, const char *ticket,
                                const char *refusal);
// Removes what a rank 0 that was killed has left.
void supervisor_presence_tidy(SupervisorPresence *own_presence);
