// The secrets that a job may hold: the login and the query of a URL, and keys in the `options` and `args` of
// its rewards and tools.
#pragma once

#include "base/words.h"
#include "orchestrator/spec/job.h"

// All settings, nested as in a file, with REDACTED for each secret. The caller releases them.
json_t *job_public_settings(const Job *job);
// The overrides that give those settings their secrets back.
Words job_secret_overrides(const Job *job);

// Refuses a job that was read from a stored file, and has not been given its secrets again.
bool job_check_secrets(const Job *job, Error *error);
// Keeps the job's secrets, and those of the environment, out of messages that quote the user's own code.
void job_remember_secrets(const Job *job);
// Treats what such code has said as a message: a string, or an object of strings. NULL is fine.
void secrets_scrub(json_t *said);

// Whether the value of "key=value" may hold a secret. The argument need not be well formed.
bool override_may_hold_secret(const char *argument);
