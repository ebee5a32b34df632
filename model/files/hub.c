// The cache's layout, under models--OWNER--MODEL:
//
//     blobs/ETAG               a file's bytes
//     snapshots/COMMIT/FILE    a link to its blob
//     refs/REVISION            the commit
//     .no_exist/COMMIT/FILE    an empty file, for one that the commit lacks
#include "model/files/hub.h"

#include "base/clock.h"
#include "base/download.h"
#include "base/log.h"
#include "base/memory.h"
#include "model/files/disk.h"
#include "model/files/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."
#define SPACES " \t\r\n"

enum { COMMIT_DIGITS = 40, MAX_NAME = 200 };

// The length of the name that `text` starts with, if that is safe in a path and in a URL; else 0.
static size_t plain_length(const char *text) {
    size_t size = strspn(text, NAME_CHARACTERS);
    return text[0] == '.' || size > MAX_NAME ? 0 : size;
}

static bool is_plain(const char *text) {
    return text[0] != '\0' && plain_length(text) == strlen(text);
}

static bool is_commit(const char *text) {
    return strlen(text) == COMMIT_DIGITS && strspn(text, "0123456789abcdef") == COMMIT_DIGITS;
}

bool hub_is_name(const char *text) {
    // Plain names joined by "/", then "@", then the slashes of a revision such as refs/pr/1.
    for (int part = 0;; part++) {
        size_t size = plain_length(text);
        if (size == 0 || text[size] == '\0')
            return size > 0 && part > 0;
        if (text[size] != (part == 1 ? '@' : '/'))
            return false;
        text += size + 1;
    }
}

static char *replace_slashes(const char *text, const char *with) {
    Buffer out = {0};
    for (; *text; text++)
        buffer_append(&out, *text == '/' ? with : text, *text == '/' ? strlen(with) : 1);
    return buffer_take(&out);
}

static char *first_word(const char *text) {
    text += strspn(text, SPACES);
    return string_format("%.*s", (int)strcspn(text, SPACES), text);
}

// Empty if the file cannot be read.
static char *first_word_of_file(const char *path) {
    Buffer text = {0};
    Error ignored;
    char *word = first_word(file_read(path, &text, &ignored) ? buffer_text(&text) : "");
    buffer_free(&text);
    return word;
}

static const char *variable(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && value[0] ? value : fallback;
}

static bool variable_is_on(const char *name) {
    const char *const truths[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; i < LENGTH(truths); i++)
        if (strcasecmp(variable(name, ""), truths[i]) == 0)
            return true;
    return false;
}

// The path that the variable holds, or else `name` in `parent`.
static char *variable_path(const char *variable_name, const char *parent, const char *name) {
    const char *value = variable(variable_name, NULL);
    if (!value)
        return path_join(parent, name);
    return strncmp(value, "~/", 2) == 0 ? path_join(variable("HOME", "."), value + 2) : string_clone(value);
}

static void read_environment(HubModel *model) {
    char *caches = variable_path("XDG_CACHE_HOME", variable("HOME", "."), ".cache");
    char *home = variable_path("HF_HOME", caches, "huggingface");
    char *cache = variable_path("HF_HUB_CACHE", home, "hub");
    char *token_path = variable_path("HF_TOKEN_PATH", home, "token");
    char *flat = replace_slashes(model->name, "--");
    model->folder = string_format("%s/models--%s", cache, flat);
    model->locks = string_format("%s/.locks/models--%s", cache, flat);
    const char *token = variable("HF_TOKEN", NULL);
    model->token = token ? first_word(token) : first_word_of_file(token_path);
    model->endpoint = string_clone(variable("HF_ENDPOINT", "https://huggingface.co"));
    char *last = model->endpoint + strlen(model->endpoint) - 1;
    if (*last == '/')
        *last = '\0';
    model->offline = variable_is_on("HF_HUB_OFFLINE");
    double timeout = strtod(variable("HF_HUB_DOWNLOAD_TIMEOUT", ""), NULL);
    model->timeout = timeout > 0 ? timeout : 10;
    free(flat);
    free(token_path);
    free(cache);
    free(home);
    free(caches);
}

// What the hub says about one file.
typedef struct {
    DownloadRequest request;
    long status; // 0 without an answer
    char *url, *commit, *etag;
    int64_t size;
} Remote;

static void remote_free(Remote *remote) {
    free(remote->url);
    free(remote->commit);
    free(remote->etag);
}

static const char *header(const json_t *headers, const char *name, const char *fallback) {
    const char *value = json_string_value(json_object_get(headers, name));
    return value ? value : fallback;
}

// The x-linked headers describe a large file, which another host serves.
static void read_headers(Remote *remote, const json_t *headers) {
    remote->commit = string_clone(header(headers, "x-repo-commit", ""));
    const char *etag = header(headers, "x-linked-etag", header(headers, "etag", ""));
    etag += strncmp(etag, "W/", 2) == 0 ? 2 : 0;
    etag += etag[0] == '"';
    remote->etag = string_format("%.*s", (int)strcspn(etag, "\""), etag);
    const char *size = header(headers, "x-linked-size", header(headers, "content-length", ""));
    char *end;
    remote->size = strtoll(size, &end, 10);
    if (end == size || *end != '\0')
        remote->size = -1;
}

static bool check_answer(const Remote *remote, const HubModel *model, Error *error) {
    const char *url = remote->url;
    if (remote->status == 401)
        return error_set(error, "%s: HTTP 401: the model does not exist, or it is private or gated and %s",
                         url, model->token[0] ? "the token was not accepted" : "needs a token in HF_TOKEN");
    if (remote->status == 403)
        return error_set(error,
                         "%s: HTTP 403: access is refused; for a gated model, accept its terms on the hub "
                         "and set HF_TOKEN",
                         url);
    if (remote->status == 404)
        return error_set(error, "%s: HTTP 404: no such model, revision or file", url);
    if (remote->status >= 400)
        return error_set(error, "%s: HTTP %ld", url, remote->status);
    if (!is_commit(remote->commit) || !is_plain(remote->etag) || remote->size < 0)
        return error_set(error, "%s: the answer lacks a valid commit, etag or size; is HF_ENDPOINT a hub?",
                         url);
    return true;
}

// `remote` must be freed either way.
static bool ask(Remote *remote, const HubModel *model, const char *revision, const char *file, Error *error) {
    char *escaped = replace_slashes(revision, "%2F");
    *remote =
        (Remote){.url = string_format("%s/%s/resolve/%s/%s", model->endpoint, model->name, escaped, file)};
    free(escaped);
    remote->request = (DownloadRequest){remote->url, model->token, model->timeout};
    json_t *headers = json_object();
    bool ok = download_headers(&remote->request, "x-linked-size", &remote->status, headers, error);
    read_headers(remote, headers);
    json_decref(headers);
    return ok && check_answer(remote, model, error);
}

static bool create_parent(const char *path, Error *error) {
    char *parent = path_parent(path);
    bool ok = folder_create(parent, error);
    free(parent);
    return ok;
}

// Waits as long as the holder's file grows, and then for longer than its own retries would take.
// Closing the lock releases it.
static bool take_lock(DiskFile *lock, const HubModel *model, const char *name, const char *growing,
                      Error *error) {
    char *path = string_format("%s/%s.lock", model->locks, name);
    bool opened = folder_create(model->locks, error) && disk_open(lock, path, O_RDWR | O_CREAT, error);
    free(path);
    if (!opened)
        return false;
    double patience = 60 + 10 * model->timeout, deadline = clock_now() + patience;
    int64_t seen = 0;
    while (flock(lock->descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK && errno != EINTR)
            return error_set(error, "%s: cannot lock: %s", lock->path, strerror(errno));
        struct stat status;
        if (stat(growing, &status) == 0 && status.st_size != seen) {
            seen = status.st_size;
            deadline = clock_now() + patience;
        }
        if (clock_now() > deadline)
            return error_set(error, "%s: its holder has downloaded nothing for %.0f s", lock->path, patience);
        clock_sleep(0.05);
    }
    return true;
}

static bool fetch_blob(const HubModel *model, const Remote *remote, const char *file, Error *error) {
    char *blob = string_format("%s/blobs/%s", model->folder, remote->etag);
    char *partial = string_format("%s.incomplete", blob), *label = string_format("%s/%s", model->name, file);
    DiskFile lock = {.descriptor = -1};
    bool ok = create_parent(blob, error) && take_lock(&lock, model, remote->etag, partial, error);
    if (ok && !file_exists(blob))
        ok = download_file(&remote->request, partial, remote->size, label, error) &&
             path_commit(partial, blob, error);
    disk_close(&lock);
    free(label);
    free(partial);
    free(blob);
    return ok;
}

static bool store(const HubModel *model, const Remote *remote, const char *file, Error *error) {
    if (folder_holds(model->snapshot, file))
        return true;
    char *link = path_join(model->snapshot, file), *target = string_format("../../blobs/%s", remote->etag);
    bool ok = fetch_blob(model, remote, file, error) && folder_create(model->snapshot, error) &&
              (symlink(target, link) == 0 || errno == EEXIST ||
               error_set(error, "%s: cannot link: %s", link, strerror(errno)));
    free(target);
    free(link);
    return ok;
}

// It only saves a request, so a cache that cannot be written to is no failure.
static void mark_absent(const char *marker) {
    Error ignored;
    DiskFile file = {.descriptor = -1};
    if (create_parent(marker, &ignored))
        disk_open(&file, marker, O_WRONLY | O_CREAT, &ignored);
    disk_close(&file);
}

bool hub_fetch(const HubModel *model, const char *file, HubNeed need, Error *error) {
    if (!is_plain(file))
        return error_set(error, "%s: \"%s\" is not a plain file name", model->name, file);
    if (folder_holds(model->snapshot, file))
        return true;
    if (model->offline)
        return need == HUB_OPTIONAL ||
               error_set(error, "%s: %s is not in the cache, and the hub is not in use", model->name, file);
    char *marker = string_format("%s/.no_exist/%s/%s", model->folder, model->commit, file);
    bool ok = need == HUB_OPTIONAL && file_exists(marker);
    if (!ok) {
        Remote remote;
        if (ask(&remote, model, model->commit, file, error))
            ok = store(model, &remote, file, error);
        else
            ok = remote.status == 404 && need == HUB_OPTIONAL;
        // A 404 without the commit may be a mirror's, which knows nothing of the file.
        if (remote.status == 404 && strcmp(remote.commit, model->commit) == 0)
            mark_absent(marker);
        remote_free(&remote);
    }
    free(marker);
    return ok;
}

static char *ref_path(const HubModel *model) {
    return string_format("%s/refs/%s", model->folder, model->revision);
}

static char *cached_commit(const HubModel *model) {
    char *path = ref_path(model);
    char *commit = is_commit(model->revision) ? string_clone(model->revision) : first_word_of_file(path);
    free(path);
    return commit;
}

// Takes `commit` over.
static void use_commit(HubModel *model, char *commit) {
    free(model->commit);
    free(model->snapshot);
    model->commit = commit;
    model->snapshot = string_format("%s/snapshots/%s", model->folder, commit);
}

static bool resolve(HubModel *model, const char *file, Error *error) {
    use_commit(model, cached_commit(model));
    bool cached = is_commit(model->commit) && folder_holds(model->snapshot, file);
    if (model->offline)
        return cached ||
               error_set(error, "%s: no such folder, it is not in the cache (%s), and HF_HUB_OFFLINE is set",
                         model->name, model->folder);
    Remote remote;
    bool ok = ask(&remote, model, model->revision, file, error);
    if (ok) {
        use_commit(model, string_clone(remote.commit));
        ok = store(model, &remote, file, error);
    } else if (cached) {
        log_warning("using the cached copy of %s: %s", model->name, error->message);
        ok = model->offline = true;
    } else {
        error_prepend(error, "%s: no such folder, and the hub does not give it", model->name);
    }
    remote_free(&remote);
    return ok;
}

bool hub_open(HubModel *model, const char *name, const char *first_file, Error *error) {
    REQUIRE(hub_is_name(name));
    size_t size = strcspn(name, "@");
    *model = (HubModel){.name = string_format("%.*s", (int)size, name),
                        .revision = string_clone(name[size] ? name + size + 1 : "main")};
    read_environment(model);
    bool ok = resolve(model, first_file, error);
    if (!ok)
        hub_close(model);
    return ok;
}

void hub_close(HubModel *model) {
    char *owned[] = {model->name,     model->revision, model->commit, model->snapshot,
                     model->endpoint, model->token,    model->folder, model->locks};
    for (size_t i = 0; i < LENGTH(owned); i++)
        free(owned[i]);
    *model = (HubModel){0};
}

bool hub_record_revision(const HubModel *model, Error *error) {
    char *recorded = cached_commit(model), *path = ref_path(model);
    // Ranks on two hosts may share a process id, and so the name of a temporary file.
    DiskFile lock = {.descriptor = -1};
    bool ok = strcmp(recorded, model->commit) == 0 ||
              (create_parent(path, error) && take_lock(&lock, model, "refs", path, error) &&
               file_write_atomic(path, model->commit, COMMIT_DIGITS, error));
    disk_close(&lock);
    free(path);
    free(recorded);
    return ok;
}
