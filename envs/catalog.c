#include "envs/catalog.h"

#include <stdlib.h>
#include <string.h>

void catalog_free(Catalog *catalog) {
    json_decref(catalog->tools);
    json_decref(catalog->environments);
    free(catalog->takes_groups);
    *catalog = (Catalog){0};
}

int32_t catalog_count_group_rewards(const Catalog *catalog, int32_t rewards) {
    int32_t count = 0;
    for (int32_t i = 0; i < rewards; i++)
        count += catalog_takes_groups(catalog, i);
    return count;
}

static const char *wanted_name(const json_t *row) {
    return json_string_value(json_object_get(row, "environment"));
}

// Its schemas, or NULL.
static const json_t *find_environment(const Catalog *catalog, const json_t *row, int32_t *index) {
    const char *wanted = wanted_name(row), *name;
    json_t *schemas;
    *index = 0;
    json_object_foreach(catalog->environments, name, schemas) {
        if (json_object_size(catalog->environments) == 1 || (wanted && strcmp(wanted, name) == 0))
            return schemas;
        ++*index;
    }
    return NULL;
}

int32_t catalog_environment(const Catalog *catalog, const json_t *row) {
    int32_t index;
    return find_environment(catalog, row, &index) ? index : -1;
}

bool catalog_tools(const Catalog *catalog, const json_t *row, const json_t **tools, Error *error) {
    int32_t index;
    const json_t *schemas = catalog->environments ? find_environment(catalog, row, &index) : catalog->tools;
    *tools = json_array_size(schemas) > 0 ? schemas : NULL;
    if (schemas || !catalog->environments)
        return true;
    if (!wanted_name(row))
        return error_set(error, "the job has several environments, so a row needs `environment` to name one");
    return error_set(error, "the job has no environment named \"%.100s\"", wanted_name(row));
}
