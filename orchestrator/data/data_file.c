#include "orchestrator/data/data_file.h"

#include "base/files.h"
#include "orchestrator/data/cache.h"
#include "text/data/encoding.h"

#include <string.h>

static bool is_url(const char *location) {
    return strncmp(location, "http://", 7) == 0 || strncmp(location, "https://", 8) == 0;
}

char *data_file_label(const char *location) {
    if (!is_url(location))
        return string_clone(location);
    const char *host = strstr(location, "//") + 2, *login_end = memrchr(host, '@', strcspn(host, "/?#"));
    const char *shown = login_end ? login_end + 1 : host;
    return string_format("%.*s%.*s", (int)(host - location), location, (int)strcspn(shown, "?#"), shown);
}

static bool is_parquet(const char *path) {
    char start[4];
    FILE *file = file_exists(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return encoding_is_parquet(start, size);
}

Dataset *data_file_open(const char *location, const char *python, const char *const *keys, Error *error) {
    char *label = data_file_label(location), *downloaded = NULL, *converted = NULL;
    bool ok = !is_url(location) || cache_download(location, label, &downloaded, error);
    const char *path = downloaded ? downloaded : location;
    json_t *types = NULL;
    if (ok && is_parquet(path))
        ok = cache_parquet(path, python, &converted, &types, error) || error_wrap(error, "%s", label);
    Dataset *dataset =
        ok ? dataset_open_with(converted ? converted : path, (DatasetHints){label, keys, types}, error)
           : NULL;
    json_decref(types);
    free(converted);
    free(downloaded);
    free(label);
    return dataset;
}
