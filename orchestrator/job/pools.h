// The rules for a list of pools that hold whatever the model and the devices are.
#pragma once

#include "orchestrator/job/job.h"

// The caller adds the place to the error.
bool pools_check(const Job *job, Error *error);
