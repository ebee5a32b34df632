// Reads the trace that a run's ranks have written.
#pragma once

#include "base/trace.h"
#include "orchestrator/monitor/run_view.h"

typedef struct {
    int64_t began, length; // in microseconds of Unix time
    int64_t amount;
    Track track;
    int32_t lane;     // spans of one track and lane do not overlap
    const char *name; // which the list owns
} RankSpan;

typedef struct {
    VECTOR(RankSpan) spans; // in the order of their beginnings
    json_t *names;
} SpanList;

// The most ranks that any launch has had.
int32_t spans_rank_count(const RunView *run);
// The newest spans of one rank: as many as lie in the last `most_bytes` of each stream.
SpanList spans_read(const RunView *run, int32_t rank, int64_t most_bytes);
void spans_free(SpanList *list);
