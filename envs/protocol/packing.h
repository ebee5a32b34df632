// Messages to and from environment workers are JSON values, which travel as msgpack.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// A sample's `completion_ids` are bytes, held in a string.
void pack_json(Buffer *out, const json_t *value);

typedef struct {
    const char *at, *end;
    bool is_trusted; // pack_json wrote it: no limit applies, and bytes stay as they are
} Packed;

// The next value, which the caller releases. Broken UTF-8 is repaired, and a real that JSON cannot hold
// becomes "nan", "inf" or "-inf". NULL if the bytes are cut off, or break the rules of docs/protocol.md.
json_t *unpack_json(Packed *packed);

// With U+FFFD for what is not UTF-8.
json_t *text_or_null(const char *text);

// Whether a message's `type` is this.
bool map_is(const json_t *message, const char *type);
// The text under a key, or "" if there is none.
const char *map_text(const json_t *message, const char *key);
