// Makes a log of JSON lines, in the order of their `step`, ready for a run that goes on.
#pragma once

#include "base/fail.h"

#include <stdint.h>
#include <stdio.h>

// Drops the lines after `step`, and half a line that a crash has left. It warns of what is missing up to
// there. `log` is open for reading and appending.
bool log_repair(FILE *log, const char *path, int32_t step, bool has_each_step, Error *error);
