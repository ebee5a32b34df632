// What a run's export takes from its job and its history. The job's own and `baton export` must agree.
#pragma once

#include "model/files/export.h"
#include "orchestrator/spec/job.h"

// The run's `model` folder. The caller frees the path.
char *run_export_folder(const char *run);

// Whether the sampler of the launch that made this step ran the weights rounded to bf16, as a GPU's does.
// False if the run's log does not say.
bool run_sampler_rounded(const char *run, int64_t step);

// All of an export that the job decides, for a policy that has had so many updates. Where the job asks for
// none, the dtype is as for `auto`.
ModelExport run_export(const Job *job, const ModelSource *source, int64_t updates, bool sampler_rounded);
