#include "model/files/hub_blob.h"

#include "base/clock.h"
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

// NULL for a mirror's own kind of etag, which leaves the size as the only check.
static const EVP_MD *algorithm_of(const char *etag) {
    size_t digits = strspn(etag, "0123456789abcdef");
    if (etag[digits] || (digits != 64 && digits != 40))
        return NULL;
    return digits == 64 ? EVP_sha256() : EVP_sha1();
}

static bool digest_file(const HubBlob *blob, const char *path, Buffer *hex, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return file_error(error, path, "open");
    const EVP_MD *algorithm = algorithm_of(blob->etag);
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    REQUIRE(state && EVP_DigestInit(state, algorithm));
    char piece[1 << 16];
    if (algorithm == EVP_sha1()) // git's header ends in a NUL
        EVP_DigestUpdate(state, piece,
                         (size_t)snprintf(piece, sizeof piece, "blob %" PRId64, blob->size) + 1);
    for (size_t size; (size = fread(piece, 1, sizeof piece, file)) > 0;)
        EVP_DigestUpdate(state, piece, size);
    bool ok = !ferror(file) || file_error(error, path, "read");
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_DigestFinal(state, digest, &size);
    for (unsigned i = 0; i < size; i++)
        buffer_format(hex, "%02x", digest[i]);
    EVP_MD_CTX_free(state);
    fclose(file);
    return ok;
}

static bool check_hash(const HubBlob *blob, const char *path, Error *error) {
    Buffer hex = {0};
    bool ok = !algorithm_of(blob->etag) ||
              (digest_file(blob, path, &hex, error) &&
               (strcmp(hex.data, blob->etag) == 0 ||
                error_set(error, "%s: the download is damaged: its hash is %s, and the hub gives %s",
                          blob->request.label, hex.data, blob->etag)));
    buffer_free(&hex);
    return ok;
}

// The downloads of one file that have broken off or are under way, by the names of path_private.
static Words list_partials(const char *path) {
    char *folder = path_parent(path),
         *pattern = string_format("%s.+([0-9a-f])" PARTIAL_SUFFIX, basename(path));
    Words partials;
    folder_list(&partials, folder, pattern, &(Error){0});
    for (size_t i = 0; i < partials.count; i++) {
        char *name = partials.items[i];
        partials.items[i] = path_join(folder, name);
        free(name);
    }
    free(pattern);
    free(folder);
    return partials;
}

// Its size, or 0 if there is none. Unless `copy` is NULL, its bytes go there. They are copied and not
// taken, since their writer may be alive on another host.
static int64_t longest_partial(const char *path, const char *copy) {
    Words partials = list_partials(path);
    const char *longest = NULL;
    for (size_t i = 0; i < partials.count; i++)
        if (!longest || file_size(partials.items[i]) > file_size(longest))
            longest = partials.items[i];
    int64_t size = longest ? file_size(longest) : 0;
    int from = longest && copy ? open(longest, O_RDONLY | O_CLOEXEC) : -1;
    int to = from < 0 ? -1 : open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    while (to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0) // whatever is not copied is downloaded
        ;
    if (to >= 0)
        close(to);
    if (from >= 0)
        close(from);
    words_free(&partials);
    return size;
}

static void remove_partials(const char *path) {
    Words partials = list_partials(path);
    for (size_t i = 0; i < partials.count; i++)
        unlink(partials.items[i]);
    words_free(&partials);
}

// Waits while the holder's download grows. It goes on without the lock if that stalls, or if there are no
// locks. Closing the descriptor, which may be -1, releases it.
static int queue_at(const char *lock, const char *path, double timeout) {
    int descriptor = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    double patience = 60 + 10 * timeout, deadline = clock_now() + patience;
    for (int64_t seen = 0; flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
                           clock_now() < deadline && !file_exists(path);
         clock_sleep(0.1)) {
        int64_t size = longest_partial(path, NULL);
        if (size != seen)
            deadline = clock_now() + patience;
        seen = size;
    }
    return descriptor;
}

// A download with the wrong hash is made once more from its start, since the fault may be an earlier one's.
static bool download(const HubBlob *blob, const char *path, const char *partial, Error *error) {
    DownloadRequest request = blob->request;
    request.has_hash = algorithm_of(blob->etag) != NULL;
    int64_t inherited = request.has_hash ? longest_partial(path, partial) : 0;
    for (int attempt = 0; attempt < 2 && !file_exists(path); attempt++, inherited = 0) {
        if (!download_file(&request, partial, blob->size, error)) {
            if (!request.has_hash || file_size(partial) <= inherited)
                unlink(partial);
            return false;
        }
        if (check_hash(blob, partial, error))
            return file_exists(path) || path_commit(partial, path, error);
        unlink(partial);
    }
    return false;
}

bool hub_blob_fetch(const HubBlob *blob, const char *path, const char *lock, Error *error) {
    if (file_exists(path))
        return true;
    int held = queue_at(lock, path, blob->request.timeout);
    char *partial = path_private(path);
    // Whoever finishes first removes the others' files, which they then do not need.
    bool ok = file_exists(path) || download(blob, path, partial, error) || file_exists(path);
    if (ok)
        remove_partials(path);
    free(partial);
    if (held >= 0)
        close(held);
    return ok;
}
