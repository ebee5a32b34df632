#include "envs/protocol/unpack.h"

#include "text/tokenizer/unicode.h"

#include <math.h>
#include <string.h>

typedef struct {
    Packed *packed;
    int depth, values;
} Reader;

static json_t *read_value(Reader *reader);

// NULL if there are not so many.
static const char *take(Reader *reader, uint64_t size) {
    const char *bytes = reader->packed->at;
    if (size > (uint64_t)(reader->packed->end - bytes))
        return NULL;
    reader->packed->at += size;
    return bytes;
}

static bool read_unsigned(Reader *reader, int size, uint64_t *out) {
    const char *bytes = take(reader, (uint64_t)size);
    *out = 0;
    for (int i = 0; bytes && i < size; i++)
        *out = *out << 8 | (uint8_t)bytes[i];
    return bytes != NULL;
}

static json_t *read_bytes(Reader *reader, uint64_t size, bool as_they_are) {
    const char *bytes = take(reader, size);
    if (!bytes)
        return NULL;
    if (as_they_are || utf8_valid_size(bytes, size) == size)
        return json_stringn_nocheck(bytes, size);
    Buffer repaired = {0};
    utf8_append_repaired(&repaired, bytes, size);
    json_t *text = json_stringn_nocheck(repaired.data, repaired.size);
    buffer_free(&repaired);
    return text;
}

static bool read_item(Reader *reader, json_t *list) {
    return json_array_append_new(list, read_value(reader)) == 0;
}

static bool read_entry(Reader *reader, json_t *map) {
    json_t *key = read_value(reader);
    bool ok =
        json_is_string(key) && json_object_setn_new_nocheck(map, json_string_value(key),
                                                            json_string_length(key), read_value(reader)) == 0;
    json_decref(key);
    return ok;
}

static json_t *read_container(Reader *reader, uint64_t count, bool is_map) {
    json_t *container = is_map ? json_object() : json_array();
    bool ok = ++reader->depth <= UNPACK_MAX_DEPTH;
    for (uint64_t i = 0; ok && i < count; i++)
        ok = (is_map ? read_entry : read_item)(reader, container);
    reader->depth--;
    if (ok)
        return container;
    json_decref(container);
    return NULL;
}

static json_t *real_of(uint64_t bits, int size) {
    double value;
    float single;
    memcpy(&value, &bits, sizeof value);
    memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
    if (size == sizeof single)
        value = single;
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

static json_t *signed_of(uint64_t bits, int size) {
    uint64_t sign = 1ULL << (8 * size - 1);
    return json_integer((json_int_t)((bits ^ sign) - sign));
}

// The formats whose first byte is followed by a number: a size, a count or the value itself.
static json_t *read_wide(Reader *reader, uint64_t first) {
    enum { BYTES, REAL, UNSIGNED, SIGNED, TEXT, LIST, MAP };
    static const struct {
        uint8_t first, last, kind, size; // each format of a run has twice the size of the one before
    } runs[] = {{0xc4, 0xc6, BYTES, 1},  {0xca, 0xcb, REAL, 4}, {0xcc, 0xcf, UNSIGNED, 1},
                {0xd0, 0xd3, SIGNED, 1}, {0xd9, 0xdb, TEXT, 1}, {0xdc, 0xdd, LIST, 2},
                {0xde, 0xdf, MAP, 2}};
    size_t run = 0;
    while (first > runs[run].last)
        run++;
    if (first < runs[run].first)
        return NULL;
    int kind = runs[run].kind, size = runs[run].size << (first - runs[run].first);
    uint64_t number;
    if (!read_unsigned(reader, size, &number))
        return NULL;
    switch (kind) {
    case BYTES:
    case TEXT:
        return read_bytes(reader, number, kind == BYTES && reader->packed->keeps_bytes);
    case REAL:
        return real_of(number, size);
    case UNSIGNED:
        return number > INT64_MAX ? json_real((double)number) : json_integer((json_int_t)number);
    case SIGNED:
        return signed_of(number, size);
    default:
        return read_container(reader, number, kind == MAP);
    }
}

static json_t *read_value(Reader *reader) {
    uint64_t first;
    if (++reader->values > UNPACK_MAX_VALUES || !read_unsigned(reader, 1, &first))
        return NULL;
    if (first < 0x80 || first >= 0xe0)
        return signed_of(first, 1);
    if (first < 0xa0)
        return read_container(reader, first & 0x0f, first < 0x90);
    if (first < 0xc0)
        return read_bytes(reader, first & 0x1f, false);
    if (first == 0xc0)
        return json_null();
    if (first == 0xc2 || first == 0xc3)
        return json_boolean(first == 0xc3);
    return read_wide(reader, first);
}

json_t *unpack_next(Packed *packed) {
    return read_value(&(Reader){packed});
}

json_t *unpack_map(Packed packed) {
    json_t *message = unpack_next(&packed);
    if (json_is_object(message) && packed.at == packed.end)
        return message;
    json_decref(message);
    return NULL;
}

const char *map_text(const json_t *message, const char *key) {
    const char *text = json_string_value(json_object_get(message, key));
    return text ? text : "";
}

bool map_is(const json_t *message, const char *type) {
    return strcmp(map_text(message, "type"), type) == 0;
}
