// One launch of the job, as the supervisor follows it: the ranks' events and heartbeats, and requests to
// stop.
#pragma once

#include "orchestrator/supervisor/folder_lease.h"
#include "orchestrator/supervisor/mpirun.h"
#include "orchestrator/supervisor/stop_requests.h"

// What lasts from one attempt to the next.
typedef struct {
    FolderLease lease;
    StopRequests stops;
    Ticket trial;         // of the rescale that the next launch is to carry out, or empty
    bool has_heard_ranks; // in any launch
    Error cause;          // of the last failure, if no rank could know it
} Supervision;

// The caller releases the two objects, which hold settings by their dotted keys.
typedef struct {
    int status;     // of the job's work if that was done, or else of the launcher
    bool has_run;   // whether start-up ended
    json_t *made;   // by live rescales
    json_t *wanted; // by a rescale that needs a new launch, or NULL
    Ticket ticket;  // of that rescale
} Outcome;

// Launches the job, passes on requests to stop, and ends it if ranks fall silent.
Outcome attempt_run(Supervision *shared, const Launch *launch);
// Prints the cause, and keeps it.
void attempt_fail(Supervision *shared, const char *cause);
// Waits between two attempts, or until there is a request to stop.
void attempt_back_off(Supervision *shared, double seconds);
// Tells the user how the rescale on trial went, if there is one. `refusal` is NULL if it has worked.
void attempt_end_trial(Supervision *shared, const char *refusal);
