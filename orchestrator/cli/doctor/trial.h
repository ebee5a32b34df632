// Runs programs for the doctor. The surest check of a launcher or a transport is a real job.
#pragma once

#include "base/buffer.h"

#include <stdint.h>

// Appends the first line of a program's output. False unless it runs, and exits with 0.
bool trial_ask(char *const *words, Buffer *line);
// Runs this program, and appends its output. An error holds the end of its messages.
bool trial_self(char *const *arguments, Buffer *output, Error *error);
// Trains a tiny model for a step, as `baton run` would. An error holds the end of the job's messages.
bool trial_job(const char *device, int32_t ranks, Error *error);
