// The page: one file of HTML, which the build puts together from page/.
#pragma once

#include "orchestrator/monitor/run_view.h"

// This one asks the server that it came from for its data.
void page_write_live(Buffer *out);
// This one holds its data.
void page_write_report(const RunView *run, Buffer *out);

// Appends a part of page_data.h, in a form that is safe within HTML, and releases it.
void page_write_data(json_t *data, Buffer *out);
