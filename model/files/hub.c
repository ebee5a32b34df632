// The cache's layout, under models--OWNER--MODEL:
//
//     blobs/ETAG               a file's bytes
//     snapshots/COMMIT/FILE    a link to its blob
//     refs/REVISION            the commit
//     .no_exist/COMMIT/FILE    an empty file, for one that the commit lacks
#include "model/files/hub.h"

#include "base/log.h"
#include "base/memory.h"
#include "model/files/folder.h"
#include "model/files/hub_blob.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum { MAX_NAME = 200 };

// The length of the name that `text` starts with, if that is safe in a path and in a URL; else 0.
static size_t plain_length(const char *text) {
    size_t size = strspn(text, NAME_CHARACTERS);
    return text[0] == '.' || size > MAX_NAME ? 0 : size;
}

static bool is_plain(const char *text) {
    return text[0] != '\0' && plain_length(text) == strlen(text);
}

bool hub_is_commit(const char *text) {
    return strlen(text) == HUB_COMMIT_DIGITS && strspn(text, "0123456789abcdef") == HUB_COMMIT_DIGITS;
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

// What the hub says about one file.
typedef struct {
    HubBlob blob;
    long status; // 0 without an answer
    char *url, *label, *commit;
} Remote;

static void remote_free(Remote *remote) {
    free(remote->url);
    free(remote->label);
    free(remote->commit);
    free(remote->blob.etag);
}

// The x-linked headers describe a large file, which another host serves.
static void read_headers(Remote *remote, const json_t *headers) {
    remote->commit = string_clone(download_header(headers, "x-repo-commit", ""));
    const char *etag = download_header(headers, "x-linked-etag", download_header(headers, "etag", ""));
    etag += strncmp(etag, "W/", 2) == 0 ? 2 : 0;
    etag += etag[0] == '"';
    remote->blob.etag = string_format("%.*s", (int)strcspn(etag, "\""), etag);
    const char *size =
        download_header(headers, "x-linked-size", download_header(headers, "content-length", ""));
    char *end;
    remote->blob.size = strtoll(size, &end, 10);
    if (end == size || *end != '\0')
        remote->blob.size = -1;
}

static bool check_answer(const Remote *remote, const HubModel *model, const char *revision, Error *error) {
    const char *label = remote->label;
    if (remote->status == 401)
        return error_set(
            error, "%s: HTTP 401: the model does not exist, or it is private or gated and %s", label,
            model->settings.token[0] ? "the token was not accepted" : "needs a token in HF_TOKEN");
    if (remote->status == 403)
        return error_set(error,
                         "%s: HTTP 403: access is refused; for a gated model, accept its terms on the hub "
                         "and set HF_TOKEN",
                         label);
    if (remote->status == 404)
        return error_set(error, "%s: HTTP 404: no such model, revision (%s) or file", label, revision);
    if (remote->status >= 400)
        return error_set(error, "%s: HTTP %ld", label, remote->status);
    if (!hub_is_commit(remote->commit) || !is_plain(remote->blob.etag) || remote->blob.size < 0)
        return error_set(error, "%s: the answer lacks a valid commit, etag or size; is HF_ENDPOINT a hub?",
                         label);
    return true;
}

// `remote` must be freed either way.
static bool ask(Remote *remote, const HubModel *model, const char *revision, const char *file, Error *error) {
    const HubSettings *settings = &model->settings;
    char *escaped = replace_slashes(revision, "%2F");
    *remote =
        (Remote){.url = string_format("%s/%s/resolve/%s/%s", settings->endpoint, model->name, escaped, file),
                 .label = string_format("%s/%s", model->name, file)};
    free(escaped);
    DownloadRequest *request = &remote->blob.request;
    *request = (DownloadRequest){remote->url, remote->label, settings->token, settings->header_timeout};
    json_t *headers = json_object();
    bool ok = download_headers(request, "x-linked-size", &remote->status, headers, error);
    request->timeout = settings->download_timeout;
    read_headers(remote, headers);
    json_decref(headers);
    return ok && check_answer(remote, model, revision, error);
}

// After a request has failed.
static bool fall_back(HubModel *model, const Error *error) {
    if (model->may_fall_back) {
        log_warning("using the cached copy of %s: %s", model->name, error->message);
        model->settings.offline = true;
    }
    return model->may_fall_back;
}

static bool link_blob(const char *etag, const char *file, const char *link, Error *error) {
    char *target = string_format("%s../../blobs/%s", strchr(file, '/') ? "../" : "", etag);
    bool ok = symlink(target, link) == 0 || errno == EEXIST ||
              error_set(error, "%s: cannot link: %s; where there are no links, set HF_HUB_DISABLE_SYMLINKS=1",
                        link, strerror(errno));
    free(target);
    return ok;
}

static bool store(const HubModel *model, const Remote *remote, const char *file, Error *error) {
    if (folder_holds(model->snapshot, file))
        return true;
    const char *etag = remote->blob.etag;
    bool links = !model->settings.avoids_links;
    char *entry = path_join(model->snapshot, file), *lock = string_format("%s/%s.lock", model->locks, etag);
    char *blob = links ? string_format("%s/blobs/%s", model->folder, etag) : string_clone(entry);
    folder_create(model->locks, &(Error){0});
    bool ok = folder_create_parent(blob, error) && hub_blob_fetch(&remote->blob, blob, lock, error) &&
              (!links || (folder_create_parent(entry, error) && link_blob(etag, file, entry, error)));
    free(blob);
    free(lock);
    free(entry);
    return ok;
}

// It only saves a request, so a cache that cannot be written to is no failure.
static void mark_absent(const char *marker) {
    Error ignored;
    if (folder_create_parent(marker, &ignored))
        file_write_atomic(marker, "", 0, &ignored);
}

static bool do_without(const HubModel *model, const char *file, HubNeed need, Error *error) {
    return need == HUB_OPTIONAL ||
           error_set(error, "%s: %s is not in the cache, and the hub is not in use", model->name, file);
}

static bool fetch_from_hub(HubModel *model, const char *file, HubNeed need, const char *marker,
                           Error *error) {
    Remote remote;
    bool is_there = ask(&remote, model, model->commit, file, error), is_absent = remote.status == 404;
    model->may_fall_back &= !is_there && !is_absent;
    // A 404 without the commit may be a mirror's, which knows nothing of the file.
    if (is_absent && strcmp(remote.commit, model->commit) == 0)
        mark_absent(marker);
    bool ok = is_there ? store(model, &remote, file, error)
                       : need == HUB_OPTIONAL && (is_absent || fall_back(model, error));
    remote_free(&remote);
    return ok;
}

bool hub_fetch(HubModel *model, const char *file, HubNeed need, Error *error) {
    static const char SUBFOLDER[] = TEMPLATES_FOLDER "/"; // the only one that a model has
    if (!is_plain(strncmp(file, SUBFOLDER, strlen(SUBFOLDER)) == 0 ? file + strlen(SUBFOLDER) : file))
        return error_set(error, "%s: \"%s\" is not a plain file name", model->name, file);
    if (folder_holds(model->snapshot, file))
        return true;
    if (model->settings.offline)
        return do_without(model, file, need, error);
    char *marker = string_format("%s/.no_exist/%s/%s", model->folder, model->commit, file);
    bool ok =
        (need == HUB_OPTIONAL && file_exists(marker)) || fetch_from_hub(model, file, need, marker, error);
    free(marker);
    return ok;
}

static char *ref_path(const HubModel *model) {
    return string_format("%s/refs/%s", model->folder, model->revision);
}

static char *cached_commit(const HubModel *model) {
    char *path = ref_path(model);
    char *commit = hub_is_commit(model->revision) ? string_clone(model->revision) : hub_read_word(path);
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
    model->may_fall_back = hub_is_commit(model->commit) && folder_exists(model->snapshot);
    if (model->may_fall_back && (model->settings.offline || hub_is_commit(model->revision)))
        return true;
    if (model->settings.offline)
        return error_set(error, "%s: no such folder, the cache (%s) does not have it at %s, and %s is set",
                         model->name, model->folder, model->revision,
                         getenv("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE");
    Remote remote;
    bool is_there = ask(&remote, model, model->revision, file, error), ok;
    if (is_there || (remote.status == 404 && hub_is_commit(remote.commit))) {
        model->may_fall_back = false;
        use_commit(model, string_clone(remote.commit));
        ok = !is_there || store(model, &remote, file, error);
    } else {
        ok = fall_back(model, error) ||
             error_wrap(error, "%s: no such folder, and the hub does not give it", model->name);
    }
    remote_free(&remote);
    return ok;
}

bool hub_open(HubModel *model, const char *name, const char *first_file, Error *error) {
    REQUIRE(hub_is_name(name));
    size_t size = strcspn(name, "@");
    *model = (HubModel){.name = string_format("%.*s", (int)size, name),
                        .revision = string_clone(name[size] ? name + size + 1 : "main"),
                        .settings = hub_settings_read()};
    char *flat = replace_slashes(model->name, "--");
    model->folder = string_format("%s/models--%s", model->settings.cache, flat);
    model->locks = string_format("%s/.locks/models--%s", model->settings.cache, flat);
    free(flat);
    bool ok = resolve(model, first_file, error);
    if (!ok)
        hub_close(model);
    return ok;
}

void hub_close(HubModel *model) {
    char *owned[] = {model->name,     model->revision, model->commit,
                     model->snapshot, model->folder,   model->locks};
    for (size_t i = 0; i < LENGTH(owned); i++)
        free(owned[i]);
    hub_settings_free(&model->settings);
    *model = (HubModel){0};
}

bool hub_record_revision(const HubModel *model, Error *error) {
    char *recorded = cached_commit(model), *path = ref_path(model);
    bool ok = strcmp(recorded, model->commit) == 0 ||
              (folder_create_parent(path, error) &&
               file_write_atomic(path, model->commit, HUB_COMMIT_DIGITS, error));
    free(path);
    free(recorded);
    return ok;
}
