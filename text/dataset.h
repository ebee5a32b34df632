// The rows of a JSONL, JSON, CSV or TSV file. Only the place of each is held in memory. Threads may share
// one.
#pragma once

#include "text/data/row.h"

typedef struct Dataset Dataset;

typedef struct {
    const char *label;       // names the file in messages, where `path` is a copy of it; may be NULL
    const char *const *keys; // the columns that will be asked for, to find a header by; may be NULL
    json_t *arrow_types;     // of the columns, if the rows are a Parquet file's (see arrow.h); else NULL
} DatasetHints;

// NULL on failure. A fault within a row's JSON may show only when that row is read.
Dataset *dataset_open(const char *path, Error *error);
Dataset *dataset_open_with(const char *path, DatasetHints hints, Error *error);
void dataset_close(Dataset *dataset);

// At least 1.
int64_t dataset_count(const Dataset *dataset);
// The caller releases the row with json_decref. NULL if it is broken, or the file no longer holds it.
json_t *dataset_row(const Dataset *dataset, int64_t index, Error *error);

// For messages: the label or else the path, and the line where a row begins, counted from 1.
const char *dataset_path(const Dataset *dataset);
int64_t dataset_line(const Dataset *dataset, int64_t index);
// Puts a row's place before the error. It is false.
bool dataset_blame(const Dataset *dataset, int64_t index, Error *error);
// Of the rows and their order. The encoding, line ends, blank lines and a table's dialect do not change it.
uint64_t dataset_hash(const Dataset *dataset);
