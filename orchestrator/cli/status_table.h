// A job's status as a person reads it.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// Each appends whole lines. Text that a terminal would obey is replaced.
void status_table(const char *run, const json_t *status, Buffer *out);
void status_table_of_placement(const json_t *placement, Buffer *out);
