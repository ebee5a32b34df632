#include "orchestrator/data/cache.h"

#include "base/download.h"
#include "base/files.h"
#include "base/log.h"
#include "base/python.h"
#include "orchestrator/cache_folder.h"
#include "text/data/window.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

// Raise it when baton.parquet comes to write other rows.
enum { PARQUET_FORMAT = 1 };

static char *cache_path(const char *name, Error *error) {
    char *folder = cache_folder("data"), *path = NULL;
    if (folder_create(folder, error))
        path = path_join(folder, name);
    else
        error_format(error, "%s (BATON_CACHE names another folder)", error->message);
    free(folder);
    return path;
}

static char *entry_path(const char *kind, XXH128_hash_t hash, Error *error) {
    char *name = string_format("%s-%016" PRIx64 "%016" PRIx64, kind, hash.high64, hash.low64);
    char *path = cache_path(name, error);
    free(name);
    return path;
}

static const char *header(const json_t *headers, const char *name) {
    const char *value = json_string_value(json_object_get(headers, name));
    return value ? value : "";
}

// What tells one version of a file from another. Empty if the server gives nothing of the kind.
static char *version_of(const json_t *headers) {
    if (!*header(headers, "etag") && !*header(headers, "last-modified"))
        return string_clone("");
    return string_format("%s\n%s\n%s\n", header(headers, "etag"), header(headers, "last-modified"),
                         header(headers, "content-length"));
}

static bool file_holds(const char *path, const char *text) {
    Buffer held = {0};
    Error ignored;
    bool same = file_read(path, &held, &ignored) && strcmp(buffer_text(&held), text) == 0;
    buffer_free(&held);
    return same;
}

// Jobs that fetch one file at the same time each write a copy of their own, and the last one stays.
static bool fetch(const DownloadRequest *request, int64_t size, const char *label, const char *path,
                  Error *error) {
    char *partial = string_format("%s.partial-XXXXXX", path);
    int descriptor = mkostemp(partial, O_CLOEXEC);
    bool ok = descriptor >= 0 || error_set(error, "%s: %s", partial, strerror(errno));
    if (ok)
        close(descriptor);
    ok = ok && download_file(request, partial, size, label, error) && path_commit(partial, path, error);
    if (!ok)
        unlink(partial);
    free(partial);
    return ok;
}

static bool refresh(const DownloadRequest *request, const json_t *headers, const char *label,
                    const char *path, Error *error) {
    char *version = version_of(headers), *version_path = string_format("%s.version", path);
    int64_t size = strtoll(header(headers, "content-length"), NULL, 10);
    bool ok = (*version && file_exists(path) && file_holds(version_path, version)) ||
              (path_remove(version_path, error) &&
               fetch(request, size > 0 ? size : DOWNLOAD_UNKNOWN_SIZE, label, path, error) &&
               file_write_atomic(version_path, version, strlen(version), error));
    free(version_path);
    free(version);
    return ok;
}

bool cache_download(const char *url, const char *label, char **path, Error *error) {
    const double silence = 30;
    *path = entry_path("url", XXH3_128bits(url, strlen(url)), error);
    if (!*path)
        return false;
    DownloadRequest request = {url, "", silence};
    json_t *headers = json_object();
    long status = 0;
    bool ok = download_headers(&request, NULL, &status, headers, error);
    if ((!ok || status == 429 || (status >= 500 && status != 501)) && file_exists(*path)) {
        log_warning("%s: the server does not answer, so the copy from an earlier job is used", label);
        ok = true;
    } else if (ok) {
        // Some servers, and all signed URLs, refuse HEAD and answer GET.
        ok = refresh(&request, status == 200 ? headers : NULL, label, *path, error);
    }
    json_decref(headers);
    return ok;
}

static bool hash_file(const char *path, XXH128_hash_t *hash, int64_t *size, Error *error) {
    Window window = {open(path, O_RDONLY | O_CLOEXEC)};
    if (window.descriptor < 0)
        return error_set(error, "%s", strerror(errno));
    XXH3_state_t *state = XXH3_createState();
    REQUIRE(state && XXH3_128bits_reset(state) == XXH_OK);
    bool ok = true;
    *size = 0;
    for (Stretch bytes; !window.is_last && (ok = window_at(&window, *size, 1 << 20, &bytes, error));) {
        XXH3_128bits_update(state, bytes.at, stretch_size(bytes));
        *size += (int64_t)stretch_size(bytes);
    }
    *hash = XXH3_128bits_digest(state);
    XXH3_freeState(state);
    close(window.descriptor);
    window_free(&window);
    return ok;
}

bool cache_parquet(const char *parquet, const char *python, char **path, Error *error) {
    const double start_seconds = 600, slowest_bytes_a_second = 1e4;
    XXH128_hash_t hash;
    int64_t size = 0;
    char *kind = string_format("parquet%d", PARQUET_FORMAT);
    *path = hash_file(parquet, &hash, &size, error) ? entry_path(kind, hash, error) : NULL;
    free(kind);
    if (!*path || file_exists(*path))
        return *path != NULL;
    Buffer output = {0};
    bool ok = python_run(python, "baton.parquet", (const char *[]){parquet, *path, NULL},
                         start_seconds + (double)size / slowest_bytes_a_second, &output, error);
    buffer_free(&output);
    return ok;
}
