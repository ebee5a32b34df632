#include "tests/envs/public_data.h"

#include "base/files.h"
#include "base/log.h"

#include <stdlib.h>
#include <string.h>

static char *path_of(const char *name) {
    const char *data = getenv("BATON_TEST_DATA");
    return path_join(data ? data : "../shared/data", name);
}

bool public_data_has(const char *set) {
    char *path = path_of(set);
    bool found = folder_exists(path);
    if (!found)
        log_info("no %s: set BATON_TEST_DATA", set);
    free(path);
    return found;
}

json_t *public_rows(const char *name) {
    char *path = path_of(name), *rest = NULL;
    Buffer text = {0};
    Error error;
    REQUIRE(file_read(path, &text, &error));
    json_t *rows = json_array();
    for (char *line = strtok_r(text.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        REQUIRE(json_array_append_new(rows, json_loads(line, 0, NULL)) == 0);
    buffer_free(&text);
    free(path);
    return rows;
}

bool wants_long_tests(void) {
    return getenv("BATON_TEST_LONG") != NULL;
}
