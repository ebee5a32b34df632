// A run's trace in the JSON trace event format, which Perfetto opens. Each rank is a process, and each of
// its tracks a thread.
#pragma once

#include "orchestrator/monitor/run_view.h"

// Returns the number of spans.
int64_t perfetto_write(const RunView *run, FILE *out);
