// Loads a job from its file and the command line, checks the rules that concern several settings at once,
// and writes it out again.
#pragma once

#include "base/buffer.h"
#include "orchestrator/spec/job.h"

// Each override reads "dotted.key=YAML value". It opens no file that the job names. After a failure
// there is nothing to free.
bool job_load(Job *job, const char *path, char *const *overrides, int count, Error *error);
// The same for a file from job_write that is only to be looked at, and so may lack its secrets.
bool job_load_stored(Job *job, const char *path, Error *error);
void job_free(Job *job);

// Appends YAML that holds every setting, and but for its secrets loads back to an equal job from any folder.
void job_write(const Job *job, Buffer *out);
