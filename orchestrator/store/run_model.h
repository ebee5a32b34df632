// What a run's checkpoints and exports take from the model and the data that it started with.
#pragma once

#include "orchestrator/assets/assets.h"

// Fingerprints of what the job file names but does not hold. The caller releases the object.
json_t *run_inputs(const Assets *assets, uint64_t data_hash);
// Refuses any of `now` that differs from the saved one.
bool run_inputs_check(json_t *now, const json_t *saved, Error *error);

// Writes the policy's end tokens, and the built-in tokenizer if the model has no other.
bool run_model_add_tokenizer(const Job *job, const Assets *assets, const char *folder, Error *error);
