// Monotonic time in seconds. A deadline is such a time.
#pragma once

double clock_now(void);
void clock_sleep(double seconds);
