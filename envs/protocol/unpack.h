// Reads msgpack as JSON values. msgpack-c's own reader allocates for whatever count a list claims, which
// will not do for bytes from a user's program.
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { UNPACK_MAX_DEPTH = 128, UNPACK_MAX_VALUES = 1 << 22 };

typedef struct {
    const char *at, *end;
    bool keeps_bytes; // a bin gives a string of just its bytes, and not one of valid UTF-8
} Packed;

// The next value, which the caller releases. Broken UTF-8 becomes U+FFFD, and a real that JSON cannot hold
// the text "nan", "inf" or "-inf". NULL if the bytes are cut off, go past a limit, or hold an extension
// type or a key that is not text.
json_t *unpack_next(Packed *packed);
// The same, but NULL unless the value is a map and nothing follows it.
json_t *unpack_map(Packed packed);

// Whether a message's `type` is this.
bool map_is(const json_t *message, const char *type);
// The text under a key, or "" if there is none.
const char *map_text(const json_t *message, const char *key);
