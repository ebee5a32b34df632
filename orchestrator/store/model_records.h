// What a run knows of the models that it started with, so that it goes on with the same ones. Under the key
// of a model's setting, a record holds its `name` in the job, the `commit` if it is from the hub, and the
// hashes of its `files`. A model that is only a config has none.
#pragma once

#include "comm/world.h"
#include "orchestrator/assets/assets.h"

// Their key in a manifest's inputs, which formats 1 and 2 lack.
#define MODEL_RECORDS_KEY "models"

// The files must have been hashed. The caller releases the object.
json_t *model_records(const Assets *assets);
// Refuses a file that differs from its saved record, and names it. `saved` may be NULL.
bool model_records_check(json_t *now, const json_t *saved, Error *error);

// All ranks call it. It is assets_open and assets_open_roles, with each hub model at one commit: that of the
// run's checkpoints, or else the one that rank 0 finds. Close the assets after a failure too.
bool model_records_open(World *world, Assets *assets, const Job *job, Error *error);
// The same for one process and the job's own model, whose files it hashes.
bool model_records_open_policy(Assets *assets, const Job *job, const char *run, Error *error);
