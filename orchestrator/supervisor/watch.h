// The supervisor's waits: for a launch to end, and for the time to try again.
#pragma once

#include "orchestrator/supervisor/mpirun.h"
#include "orchestrator/supervisor/stop_requests.h"
#include "orchestrator/supervisor/supervisor_presence.h"

typedef struct {
    SupervisorPresence own_presence;
    StopRequests stop_requests;
    Ticket trial;         // of the rescale that the next launch is to carry out, or empty
    bool has_heard_ranks; // in any launch
} Watch;

// The caller releases the two objects, which hold settings by their dotted keys.
typedef struct {
    int status;     // of the job's work if that was done, or else of the launcher
    bool has_run;   // whether start-up ended
    json_t *made;   // by live rescales
    json_t *wanted; // by a rescale that needs a new launch, or NULL
    Ticket ticket;  // of that rescale
} Outcome;

// Launches the job, passes on stop requests to stop, and ends it if ranks fall silent.
Outcome watch_launch(Watch *watch, const Launch *launch);
// Returns early on a wish to stop.
void watch_pause(Watch *watch, double seconds);
// Tells the user how the rescale on trial went, if there is one. `refusal` is NULL if it has worked.
void watch_end_trial(Watch *watch, const char *refusal);
