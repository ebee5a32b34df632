// What the page shows, as JSON. The server gives each part when it is asked for, and a report holds them all.
// The caller releases each result.
#pragma once

#include "orchestrator/monitor/run_view.h"

// Its name, its launches and the planner's decisions,
json_t *page_data_run(const RunView *run);
// and two values that change when those do.
json_t *page_data_stamp(const RunView *run);

// A list for each metric, from the row at byte `offset` of the log on. `offset` says where to go on.
json_t *page_data_curves(const RunView *run, int64_t offset);

typedef struct {
    LogFile log;
    int64_t first_step, last_step;
    int64_t most_bytes; // of the log to read; beyond that, runs of samples are taken evenly
} SampleWish;
json_t *page_data_samples(const RunView *run, SampleWish wish);

// The newest spans of each rank, from about `most_bytes` of their files.
json_t *page_data_timeline(const RunView *run, int64_t most_bytes);
