// A JSONL file of objects. Only the place of each row is held in memory. Threads may share one.
#pragma once

#include "text/data/row.h"

#include <jansson.h>
#include <stdint.h>

enum { DATASET_MAX_ROW_BYTES = 64 << 20 };

typedef struct Dataset Dataset;

// Checks every row, so that a bad one is found before a job starts. NULL on failure.
Dataset *dataset_open(const char *path, Error *error);
void dataset_close(Dataset *dataset);

// At least 1.
int64_t dataset_count(const Dataset *dataset);
// The caller releases the row with json_decref. NULL if the file no longer holds it.
json_t *dataset_row(const Dataset *dataset, int64_t index, Error *error);

// For messages. Lines count from 1.
const char *dataset_path(const Dataset *dataset);
int64_t dataset_line(const Dataset *dataset, int64_t index);
// Of the rows' text and order. A byte-order mark, line ends and blank lines do not change it.
uint64_t dataset_hash(const Dataset *dataset);
