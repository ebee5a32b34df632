// What a job's rewards and tools turned out to be, once its environment workers had loaded them.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stdint.h>

// All zeros is one with no tools, whose rewards take a sample at a time.
typedef struct {
    json_t *tools;             // the schemas of the tools that every episode has; NULL if there are none
    json_t *environments;      // by name: those schemas, and then its methods'; NULL if there are none
    bool *takes_groups;        // [the job's rewards] it scores a prompt's samples in one call
    bool groups_share_workers; // one of those sees the samples' environment objects
} Catalog;

void catalog_free(Catalog *catalog);

// The schemas that enter a row's prompt, or NULL for none; the catalog keeps them. `row` is NULL for a task.
// False if the job has several environments and the row's `environment` names none of them.
bool catalog_tools(const Catalog *catalog, const json_t *row, const json_t **tools, Error *error);
// Which of the job's environments a row has, in the job's order; -1 for none.
int32_t catalog_environment(const Catalog *catalog, const json_t *row);

int32_t catalog_count_group_rewards(const Catalog *catalog, int32_t rewards);

static inline bool catalog_takes_groups(const Catalog *catalog, int32_t reward) {
    return catalog->takes_groups && catalog->takes_groups[reward];
}
