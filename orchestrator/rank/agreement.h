// Ranks on several hosts may have been given different programs or files, which would train a model
// that no job describes. Each compares what it sees with what rank 0 sees.
#pragma once

#include "comm/world.h"
#include "orchestrator/assets/assets.h"

// All ranks call these. Each is false on a rank that differs, and names it and the difference.
//
// The build and the settings. It comes first, since other builds may not share a struct's layout.
bool agreement_on_job(World *world, const Job *job, Error *error);
// The whole contents of the models' files, which it leaves hashed, and of those of the job's other files that
// this rank's host has.
bool agreement_on_files(World *world, const Job *job, Assets *assets, Error *error);
