#include "envs/protocol/fields.h"

#include <msgpack.h>
#include <string.h>

static int append(void *buffer, const char *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text, size_t size) {
    msgpack_pack_str(packer, size);
    if (size > 0)
        msgpack_pack_str_body(packer, text, size);
}

static void pack_json(msgpack_packer *packer, const json_t *value) {
    if (json_is_string(value)) {
        pack_text(packer, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        msgpack_pack_int64(packer, json_integer_value(value));
    } else if (json_is_real(value)) {
        msgpack_pack_double(packer, json_real_value(value));
    } else if (json_is_boolean(value)) {
        (json_is_true(value) ? msgpack_pack_true : msgpack_pack_false)(packer);
    } else if (json_is_array(value)) {
        msgpack_pack_array(packer, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            pack_json(packer, json_array_get(value, i));
    } else if (json_is_object(value)) {
        json_t *object = (json_t *)value;
        msgpack_pack_map(packer, json_object_size(object));
        for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
            pack_text(packer, json_object_iter_key(at), json_object_iter_key_len(at));
            pack_json(packer, json_object_iter_value(at));
        }
    } else {
        msgpack_pack_nil(packer);
    }
}

// Returns the packer of the entry's value.
static msgpack_packer begin_entry(Fields *fields, const char *key) {
    msgpack_packer packer = {&fields->bytes, append};
    pack_text(&packer, key, strlen(key));
    fields->count++;
    return packer;
}

void fields_text(Fields *fields, const char *key, const char *text) {
    if (text)
        fields_sized_text(fields, key, text, strlen(text));
    else
        fields_json(fields, key, NULL);
}

void fields_sized_text(Fields *fields, const char *key, const char *text, size_t size) {
    msgpack_packer packer = begin_entry(fields, key);
    pack_text(&packer, text, size);
}

void fields_bytes(Fields *fields, const char *key, const void *bytes, size_t size) {
    msgpack_packer packer = begin_entry(fields, key);
    msgpack_pack_bin(&packer, size);
    if (size > 0)
        msgpack_pack_bin_body(&packer, bytes, size);
}

void fields_integer(Fields *fields, const char *key, int64_t value) {
    msgpack_packer packer = begin_entry(fields, key);
    msgpack_pack_int64(&packer, value);
}

void fields_real(Fields *fields, const char *key, double value) {
    msgpack_packer packer = begin_entry(fields, key);
    msgpack_pack_double(&packer, value);
}

void fields_flag(Fields *fields, const char *key, bool value) {
    fields_json(fields, key, json_boolean(value));
}

void fields_json(Fields *fields, const char *key, const json_t *value) {
    msgpack_packer packer = begin_entry(fields, key);
    pack_json(&packer, value);
}

void fields_list(Fields *fields, const char *key, size_t count) {
    msgpack_packer packer = begin_entry(fields, key);
    msgpack_pack_array(&packer, count);
}

void fields_append_joined(Buffer *out, const Fields *first, const Fields *second) {
    msgpack_pack_map(&(msgpack_packer){out, append}, first->count + second->count);
    buffer_append(out, buffer_text(&first->bytes), first->bytes.size);
    buffer_append(out, buffer_text(&second->bytes), second->bytes.size);
}

void fields_append_map(Buffer *out, const Fields *fields) {
    fields_append_joined(out, fields, &(Fields){0});
}

void fields_clear(Fields *fields) {
    buffer_truncate(&fields->bytes, 0);
    fields->count = 0;
}

void fields_free(Fields *fields) {
    buffer_free(&fields->bytes);
    fields->count = 0;
}
