// What a run's folder says of its job, whether or not that is running.
#pragma once

#include <jansson.h>
#include <stdint.h>

// The step of the newest checkpoint, or -1.
int64_t run_newest_checkpoint(const char *run);
// A status with `state` (finished or stopped), `step`, `steps`, `metrics` and no `ranks`. What cannot be read
// is null. The caller releases it.
json_t *run_status_read(const char *run);
