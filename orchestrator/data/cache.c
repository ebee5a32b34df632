#include "orchestrator/data/cache.h"

#include "base/cache_folder.h"
#include "base/download.h"
#include "base/files.h"
#include "base/hashed_file.h"
#include "base/json_limit.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/python.h"
#include "model/files/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

// Raise it when baton.parquet comes to write something else.
enum { PARQUET_FORMAT = 2 };

static char *cache_path(const char *name, Error *error) {
    char *folder = cache_folder("data"), *path = NULL;
    if (folder_create(folder, error))
        path = path_join(folder, name);
    else
        error_format(error, "%s (BATON_CACHE names another folder)", error->message);
    free(folder);
    return path;
}

// A copy's record: the version that the server gave, and the hash of what arrived. The two files are renamed
// one after the other, so the hash tells whether they are of one download.
static char *describe_copy(const char *path, const json_t *headers) {
    uint64_t hash = 0;
    file_hash(path, &hash, &(Error){0});
    char *version = download_version(headers);
    char *text = *version ? string_format("%s%s\n%016" PRIx64 "\n", version,
                                          download_header(headers, "content-length", ""), hash)
                          : string_clone("");
    free(version);
    return text;
}

static bool file_holds(const char *path, const char *text) {
    Buffer held = {0};
    Error ignored;
    bool same = file_read(path, &held, &ignored) && strcmp(buffer_text(&held), text) == 0;
    buffer_free(&held);
    return same;
}

// Jobs that fetch one file at the same time each write a copy of their own, and the last one stays.
static bool fetch(const DownloadRequest *request, const json_t *headers, const char *path, const char *record,
                  Error *error) {
    int64_t size = strtoll(download_header(headers, "content-length", ""), NULL, 10);
    char *partial = path_private(path);
    int descriptor = open(partial, O_WRONLY | O_CREAT | O_CLOEXEC, 0600); // the URL may have had a password
    bool ok = descriptor >= 0 || error_set(error, "%s: %s", partial, strerror(errno));
    if (ok)
        close(descriptor);
    ok = ok && download_file(request, partial, size > 0 ? size : DOWNLOAD_UNKNOWN_SIZE, error);
    char *text = describe_copy(partial, headers);
    ok = ok && path_commit(partial, path, error) && file_write_atomic(record, text, strlen(text), error);
    unlink(partial);
    free(text);
    free(partial);
    return ok;
}

static bool refresh(const DownloadRequest *request, const json_t *headers, const char *path, Error *error) {
    char *text = describe_copy(path, headers), *record = string_format("%s.version", path);
    bool ok = (*text && file_holds(record, text)) || fetch(request, headers, path, record, error);
    free(record);
    free(text);
    return ok;
}

bool cache_download(const char *url, const char *label, char **path, Error *error) {
    const double silence = 30;
    XXH128_hash_t hash = XXH3_128bits(url, strlen(url));
    char *name = string_format("url-%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    *path = cache_path(name, error);
    free(name);
    if (!*path)
        return false;
    DownloadRequest request = {url, label, "", silence};
    json_t *headers = json_object();
    long status = 0;
    bool ok = download_headers(&request, NULL, &status, headers, error);
    if (!ok && file_exists(*path)) {
        log_warning("%s; so the copy from an earlier job is used", error->message);
        ok = true;
    } else if (ok || (status >= 500 && !json_object_get(headers, "retry-after"))) {
        // Some servers, and all signed URLs, refuse HEAD and answer GET.
        ok = refresh(&request, status == 200 ? headers : NULL, *path, error);
    }
    json_decref(headers);
    return ok;
}

// The results take their names only if the source is still what those names say. The rows come last.
static bool convert(const HashedFile *parquet, const char *python, const char *rows, const char *types,
                    Error *error) {
    const double start_seconds = 600, slowest_bytes_a_second = 1e4;
    struct stat status = {0};
    fstat(parquet->descriptor, &status);
    char *new_rows = path_private(rows), *new_types = path_private(types);
    char *limit = string_format("%d", JSON_MAX_VALUES);
    Buffer output = {0};
    uint64_t hash = 0;
    bool ok =
        python_run(python, "baton.parquet", (const char *[]){parquet->path, new_rows, new_types, limit, NULL},
                   start_seconds + (double)status.st_size / slowest_bytes_a_second, &output, error) &&
        file_hash(parquet->path, &hash, error) &&
        (hash == parquet->hash || error_set(error, "the file changed while it was read")) &&
        path_commit(new_types, types, error) && path_commit(new_rows, rows, error);
    unlink(new_rows);
    unlink(new_types);
    buffer_free(&output);
    free(limit);
    free(new_types);
    free(new_rows);
    return ok;
}

bool cache_parquet(const char *parquet, const char *python, char **path, json_t **types, Error *error) {
    HashedFile file;
    bool ok = hashed_file_open(&file, parquet, error) && hashed_file_hash(&file, error);
    char *name = string_format("parquet%d-%016" PRIx64, PARQUET_FORMAT, file.hash);
    *path = ok ? cache_path(name, error) : NULL;
    char *types_path = *path ? string_format("%s.types", *path) : NULL;
    ok = types_path && ((file_exists(*path) && file_exists(types_path)) ||
                        convert(&file, python, *path, types_path, error));
    *types = ok ? disk_read_json(types_path, error) : NULL;
    free(types_path);
    free(name);
    hashed_file_close(&file);
    return *types != NULL;
}
