// The cores that a rank may use.
#pragma once

#include <sched.h>

cpu_set_t cores_allowed(void);

// How many cores fall to `mine`, one of a host's `count` masks, when each core is split evenly among
// the ranks that may use it, and all keep within `quota` cores' worth of time. At least 1.
int cores_share(const cpu_set_t *masks, int count, int mine, double quota);

// The cores' worth of time that this process's container grants; infinite with no limit.
double cores_quota(void);
