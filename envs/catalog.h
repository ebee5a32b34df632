// What a job's rewards and tools turned out to be, once its environment workers had loaded them.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stdint.h>

// All zeros is one with no tools, whose rewards take a sample at a time.
typedef struct {
    json_t *tools;        // the schemas of the tools that every episode has; NULL if there are none
    json_t *environments; // by name: those schemas, and then its methods'; NULL if there are none
} Catalog;

// The schemas that enter a row's prompt, or NULL for none; the catalog keeps them. `row` is NULL for a task.
// False if the job has several environments and the row's `environment` names none of them.
bool catalog_tools(const Catalog *catalog, const json_t *row, const json_t **tools, Error *error);
