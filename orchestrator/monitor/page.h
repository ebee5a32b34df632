// The page: one file of HTML, which the build puts together from page/, and the JSON that it shows.
#pragma once

#include "orchestrator/monitor/run_view.h"

// This one asks the server that it came from for each part of its data.
void page_write_live(Buffer *out);
// This one holds them all.
void page_write_report(const RunView *run, Buffer *out);

typedef struct {
    int64_t from, to;   // steps, for samples; the curves go on from the `offset` that they last gave
    int64_t most_bytes; // of the samples' logs or the trace's
} PageQuery;

// Appends a part of the data, in a form that is safe within HTML. False if no part has that name.
bool page_write_part(const RunView *run, const char *name, PageQuery query, Buffer *out);
