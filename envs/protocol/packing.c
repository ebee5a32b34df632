#include "envs/protocol/packing.h"

#include "text/tokenizer/unicode.h"

#include <math.h>
#include <msgpack.h>
#include <string.h>

enum { MAX_DEPTH = 128, MAX_VALUES = 1 << 22 };

static int append(void *buffer, const char *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text, size_t size, bool as_bytes) {
    (as_bytes ? msgpack_pack_bin : msgpack_pack_str)(packer, size);
    (as_bytes ? msgpack_pack_bin_body : msgpack_pack_str_body)(packer, text, size);
}

// `key` is the one that the value, or its list, stands under.
static void pack(msgpack_packer *packer, const json_t *value, const char *key) {
    if (json_is_string(value)) {
        pack_text(packer, json_string_value(value), json_string_length(value), false);
    } else if (json_is_integer(value)) {
        msgpack_pack_int64(packer, json_integer_value(value));
    } else if (json_is_real(value)) {
        msgpack_pack_double(packer, json_real_value(value));
    } else if (json_is_boolean(value)) {
        (json_is_true(value) ? msgpack_pack_true : msgpack_pack_false)(packer);
    } else if (json_is_array(value)) {
        msgpack_pack_array(packer, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            pack(packer, json_array_get(value, i), key);
    } else if (json_is_object(value)) {
        msgpack_pack_map(packer, json_object_size(value));
        const char *name;
        json_t *item;
        json_object_foreach((json_t *)value, name, item) {
            pack_text(packer, name, strlen(name), false);
            if (strcmp(key, "samples") == 0 && strcmp(name, "completion_ids") == 0 && json_is_string(item))
                pack_text(packer, json_string_value(item), json_string_length(item), true);
            else
                pack(packer, item, name);
        }
    } else {
        msgpack_pack_nil(packer);
    }
}

void pack_json(Buffer *out, const json_t *value) {
    pack(&(msgpack_packer){out, append}, value, "");
}

static json_t *repaired_text(const char *bytes, size_t size) {
    Buffer repaired = {0};
    utf8_append_repaired(&repaired, bytes, size);
    json_t *text = json_stringn_nocheck(buffer_text(&repaired), repaired.size);
    buffer_free(&repaired);
    return text;
}

static json_t *scalar_of(msgpack_object read, bool keeps_bytes) {
    switch (read.type) {
    case MSGPACK_OBJECT_NIL:
        return json_null();
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(read.via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return read.via.u64 > INT64_MAX ? json_real((double)read.via.u64) : json_integer(read.via.i64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(read.via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return isfinite(read.via.f64) ? json_real(read.via.f64)
                                      : json_string(isnan(read.via.f64) ? "nan"
                                                    : read.via.f64 > 0  ? "inf"
                                                                        : "-inf");
    case MSGPACK_OBJECT_STR:
        return repaired_text(read.via.str.ptr, read.via.str.size);
    case MSGPACK_OBJECT_BIN:
        return (keeps_bytes ? json_stringn_nocheck : repaired_text)(read.via.bin.ptr, read.via.bin.size);
    default:
        return NULL;
    }
}

// msgpack-c reads all but lists and maps: it nests only 32 deep, and allocates for whatever count one claims.
// NULL unless one of those begins here.
static json_t *open_container(Packed *packed, uint32_t *count) {
    enum { SHORT_MAP = 0x80, SHORT_LIST = 0x90, LIST_16 = 0xdc, MAP_16 = 0xde, MAP_32 = 0xdf };
    uint8_t first = packed->at < packed->end ? (uint8_t)*packed->at : 0;
    bool is_short = (first & 0xe0) == SHORT_MAP, is_long = first >= LIST_16 && first <= MAP_32;
    int size = is_long ? 2 << (first & 1) : 0;
    if (!(is_short || is_long) || packed->end - packed->at <= size)
        return NULL;
    packed->at++;
    for (*count = is_short ? first & 0x0f : 0; size > 0; size--)
        *count = *count << 8 | (uint8_t)*packed->at++;
    return first < SHORT_LIST || first >= MAP_16 ? json_object() : json_array();
}

typedef struct {
    Packed *packed;
    msgpack_zone zone;
    size_t values;
} Reader;

static json_t *unpack(Reader *reader, int depth);

static bool unpack_member(Reader *reader, json_t *container, int depth) {
    if (json_is_array(container))
        return json_array_append_new(container, unpack(reader, depth)) == 0;
    json_t *key = unpack(reader, depth);
    bool ok = json_is_string(key) &&
              json_object_set_new(container, json_string_value(key), unpack(reader, depth)) == 0;
    json_decref(key);
    return ok;
}

static json_t *unpack(Reader *reader, int depth) {
    Packed *packed = reader->packed;
    if (!packed->is_trusted && (depth > MAX_DEPTH || ++reader->values > MAX_VALUES))
        return NULL;
    uint32_t count = 0;
    json_t *container = open_container(packed, &count);
    for (; count > 0; count--) {
        if (!unpack_member(reader, container, depth + 1)) {
            json_decref(container);
            return NULL;
        }
    }
    if (container)
        return container;
    size_t size = 0;
    msgpack_object read;
    if (msgpack_unpack(packed->at, (size_t)(packed->end - packed->at), &size, &reader->zone, &read) <= 0)
        return NULL;
    packed->at += size;
    return scalar_of(read, packed->is_trusted);
}

json_t *unpack_json(Packed *packed) {
    Reader reader = {packed};
    REQUIRE(msgpack_zone_init(&reader.zone, 64));
    json_t *value = unpack(&reader, 0);
    msgpack_zone_destroy(&reader.zone);
    return value;
}

json_t *text_or_null(const char *text) {
    return text ? repaired_text(text, strlen(text)) : json_null();
}

const char *map_text(const json_t *message, const char *key) {
    const char *text = json_string_value(json_object_get(message, key));
    return text ? text : "";
}

bool map_is(const json_t *message, const char *type) {
    return strcmp(map_text(message, "type"), type) == 0;
}
