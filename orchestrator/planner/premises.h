// Gathers what `baton plan` needs to know besides the job, and assumes what it cannot find out.
#pragma once

#include "orchestrator/planner/study.h"

// Each adds a sentence to the array `notes` for what it assumes. `assets` must be set.
//
// With no file, the devices are this host's, or an H100's where the job asks for a GPU that is not there.
bool premises_find_devices(Premises *premises, const Job *job, const char *cluster_file, bool recalibrate,
                           json_t *notes, Error *error);
// `prompt_tokens`, unless it is 0, stands in for the data. Data that cannot be reached is no error if the job
// is to run elsewhere.
bool premises_find_prompts(Premises *premises, const Job *job, int32_t prompt_tokens, bool is_elsewhere,
                           json_t *notes, Error *error);
void premises_free(Premises *premises);
