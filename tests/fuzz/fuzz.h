// What fuzz targets share. docs/contributing.md says how to add one.
#pragma once

#include "base/memory.h"

// Each target defines this, and returns 0. It may not crash, leak, hang or call fatal(), whatever the input.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// An input, or a part of one. No NUL ends it.
typedef struct {
    const char *data;
    size_t size;
} FuzzBytes;

static inline FuzzBytes fuzz_bytes(const uint8_t *data, size_t size) {
    return (FuzzBytes){size ? (const char *)data : "", size};
}

// One input feeds several readers: this takes what comes before the next line "====", or all that is left.
FuzzBytes fuzz_part(FuzzBytes *rest);
// A copy that ends in a NUL. The caller frees it.
char *fuzz_text(FuzzBytes bytes);

// The process's own folder, which is removed when it exits.
const char *fuzz_folder(void);
// Replaces a file below that folder, and makes its parents. The path lasts until the next call.
const char *fuzz_write(const char *name, FuzzBytes bytes);
// The same, except that no bytes mean no file.
void fuzz_write_optional(const char *name, FuzzBytes bytes);
