#include "envs/catalog.h"

bool catalog_tools(const Catalog *catalog, const json_t *row, const json_t **tools, Error *error) {
    *tools = catalog->tools;
    if (json_object_size(catalog->environments) <= 1) {
        if (catalog->environments)
            *tools = json_object_iter_value(json_object_iter(catalog->environments));
        return true;
    }
    const char *name = json_string_value(json_object_get(row, "environment"));
    if (!name)
        return error_set(error, "the job has several environments, so a row needs `environment` to name one");
    *tools = json_object_get(catalog->environments, name);
    return *tools || error_set(error, "the job has no environment named \"%.100s\"", name);
}
