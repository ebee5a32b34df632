// One of a run's logs, for other programs and for the terminal.
#pragma once

#include "orchestrator/store/log_reader.h"

// Each writes the rows that the log held when it began.
void table_write_jsonl(LogReader *log, FILE *out);
// There is a column for each key of any row. A missing value or a null is an empty cell, and a list is JSON.
void table_write_csv(LogReader *log, FILE *out);
