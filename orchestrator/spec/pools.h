// The rules for a list of pools that hold whatever the model and the devices are.
#pragma once

#include "orchestrator/spec/roles.h"

// The listed pool that holds a role. NULL if the job lists no pools, or does not need the role.
const JobPool *job_pool(const Job *job, Role role);
// The listed pools use ranks 0 to this - 1.
int32_t job_pool_ranks(const Job *job);

// The caller adds the place to the error.
bool pools_check(const Job *job, Error *error);
