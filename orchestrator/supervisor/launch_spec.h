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
} LaunchSpec;

// Adds the settings of a rescale.
void launch_spec_change(LaunchSpec *spec, const json_t *settings);
// The job with its changes, but regardless of lost hosts.
bool launch_spec_load(const LaunchSpec *spec, Job *job, Error *error);

// After a failure there is nothing to free.
bool launch_spec_plan(LaunchSpec *spec, Launch *launch, Error *error);
void launch_free(Launch *launch);
