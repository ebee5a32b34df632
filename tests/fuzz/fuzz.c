#include "tests/fuzz/fuzz.h"

#include "base/files.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *folder, *last_path;

FuzzBytes fuzz_part(FuzzBytes *rest) {
    static const char separator[] = "\n====\n";
    const char *found = memmem(rest->data, rest->size, separator, strlen(separator));
    FuzzBytes part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t used = part.size + (found ? strlen(separator) : 0);
    *rest = (FuzzBytes){rest->data + used, rest->size - used};
    return part;
}

char *fuzz_text(FuzzBytes bytes) {
    return memcpy(NEW(char, bytes.size + 1), bytes.data, bytes.size);
}

static void remove_folder(void) {
    Error error;
    REQUIRE(path_remove(folder, &error));
}

const char *fuzz_folder(void) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = path_join(parent ? parent : "/tmp", "baton-fuzz-XXXXXX");
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    return folder;
}

const char *fuzz_write(const char *name, FuzzBytes bytes) {
    free(last_path);
    last_path = path_join(fuzz_folder(), name);
    char *parent = path_parent(last_path);
    Error error;
    REQUIRE(folder_exists(parent) || folder_create(parent, &error));
    free(parent);
    FILE *file = fopen(last_path, "wb");
    REQUIRE(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
    return last_path;
}

void fuzz_write_optional(const char *name, FuzzBytes bytes) {
    const char *path = fuzz_write(name, bytes);
    if (bytes.size == 0)
        REQUIRE(unlink(path) == 0);
}
