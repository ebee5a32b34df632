// What the supervisor launches: the user's job, as rescales have changed it, on the hosts that are left.
#pragma once

#include "orchestrator/supervisor/mpirun.h"

typedef struct {
    const char *path; // of the job's file
    char *const *overrides;
    int override_count;
    json_t *changes; // by rescales: values by dotted key
    int32_t ranks;   // the most that were launched on these hosts, so that spares return after a crash
    json_t *lost;    // has the names of hosts that do not answer as its keys
} Roster;

// Adds the settings of a rescale.
void roster_change(Roster *roster, const json_t *settings);
// The job with its changes, but regardless of lost hosts.
bool roster_load(const Roster *roster, Job *job, Error *error);

// After a failure there is nothing to free.
bool roster_plan(Roster *roster, Launch *launch, Error *error);
void launch_free(Launch *launch);
