// The supervisor's lease on the run's folder. It shows that the job lives on between two launches.
#pragma once

#include "orchestrator/control/presence.h"
#include "orchestrator/spec/job.h"
#include "orchestrator/store/held_folder.h"

// In the run's folder: the job without its secrets.
#define JOB_COPY "control/launch.yaml"

typedef struct {
    const Job *job; // as the user gave it
    HeldFolder run; // once the folder is known to be the job's
    RunId id;       // empty until it is known
    ControlFolder folder;
    Presence presence;
    bool has_job_copy;
} FolderLease;

// Refuses a folder that has another supervisor. It changes nothing in one that is not yet a run's.
bool folder_lease_open(FolderLease *lease, const Job *job, Error *error);
// Takes the lease, if folder_lease_open could not. Call it once the job has the folder, which it found at
// `place`.
void folder_lease_join(FolderLease *lease, const char *id, const char *place);
void folder_lease_close(FolderLease *lease);

// The folder's name at this moment, which the caller frees. NULL if it has been deleted or replaced.
char *folder_lease_path(const FolderLease *lease, Error *error);

// Call it every second or so. True if `baton stop` has called.
bool folder_lease_renew(FolderLease *lease);
// Answers the user who waits for a rescale. `refusal` is NULL if it has worked.
void folder_lease_answer(const FolderLease *lease, const char *ticket, const char *refusal);
// Removes what a rank 0 that was killed has left.
void folder_lease_tidy(FolderLease *lease);
