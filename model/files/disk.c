#include "model/files/disk.h"

#include "base/files.h"
#include "base/json_limit.h"
#include "base/json_values.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_JSON_BYTES = 64 << 20 };

bool disk_open(DiskFile *file, const char *path, int flags, Error *error) {
    file->path = string_clone(path);
    file->descriptor = open(path, flags | O_CLOEXEC, 0666);
    return file->descriptor >= 0 || file_error(error, path, "open");
}

void disk_close(DiskFile *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->path);
    *file = (DiskFile){.descriptor = -1};
}

bool disk_read(const DiskFile *file, void *bytes, size_t size, int64_t offset, Error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->descriptor, (char *)bytes + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return error_set(error, "%s: the file is cut off", file->path);
        if (got < 0 && errno != EINTR)
            return file_error(error, file->path, "read");
        done += got < 0 ? 0 : (size_t)got;
    }
    return true;
}

bool disk_write(const DiskFile *file, const void *bytes, size_t size, int64_t offset, Error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t put =
            pwrite(file->descriptor, (const char *)bytes + done, size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return file_error(error, file->path, "write");
        done += put < 0 ? 0 : (size_t)put;
    }
    return true;
}

bool disk_sync(const DiskFile *file, Error *error) {
    // Some network file systems cannot sync, and say so with EINVAL.
    return fsync(file->descriptor) == 0 || errno == EINVAL || file_error(error, file->path, "sync");
}

bool disk_finish(DiskFile *file, Error *error) {
    if (!disk_sync(file, error))
        return false;
    int descriptor = file->descriptor;
    file->descriptor = -1;
    return close(descriptor) == 0 || file_error(error, file->path, "write");
}

static bool read_bounded(const char *path, Buffer *text, Error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return file_error(error, path, "open");
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_JSON_BYTES)
        return error_set(error, "%s: not a file of at most %d MiB", path, MAX_JSON_BYTES >> 20);
    return file_read(path, text, error) &&
           (json_check_size(text->data, text->size, "the file", error) || error_wrap(error, "%s", path));
}

json_t *disk_read_json(const char *path, Error *error) {
    Buffer text = {0};
    json_t *json = NULL;
    if (read_bounded(path, &text, error)) {
        json_error_t fault;
        json = json_loadb(buffer_text(&text), text.size, 0, &fault);
        if (!json)
            error_format(error, "%s:%d: %s", path, fault.line, fault.text);
    }
    buffer_free(&text);
    if (!json || json_is_object(json))
        return json;
    error_format(error, "%s:1: expected an object", path);
    json_decref(json);
    return NULL;
}

bool disk_write_json(const char *folder, const char *name, const json_t *json, Error *error) {
    char *path = path_join(folder, name), *body = json_dumps_readable(json, JSON_INDENT(2)),
         *text = string_format("%s\n", body);
    bool ok = file_write_atomic(path, text, strlen(text), error);
    free(text);
    free(body);
    free(path);
    return ok;
}
