// Chooses the placement that a run starts in.
#pragma once

#include "comm/world.h"
#include "orchestrator/planner/profile.h"
#include "orchestrator/planner/survey.h"

// Collective. `placement` comes from placement_make, and is replaced where the job leaves a choice and
// another is clearly better. `train` is open on rank 0. It returns each rank's survey, for the caller to
// free, or NULL where a device cannot be opened. A job on one GPU has no choice to make, so that is not
// opened here, and gives NULL too.
Survey *initial_placement_choose(Placement *placement, World *world, const Job *job, const Assets *assets,
                                 const JobSizes *sizes, const Prompts *train);
