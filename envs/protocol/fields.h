// Writes the entries of a msgpack map. They lack the map's head, so several runs of them can be joined.
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdint.h>

// All zeros is an empty one.
typedef struct {
    Buffer bytes;
    uint32_t count;
} Fields;

// NULL gives nil, here and in fields_json.
void fields_text(Fields *fields, const char *key, const char *text);
void fields_sized_text(Fields *fields, const char *key, const char *text, size_t size);
void fields_bytes(Fields *fields, const char *key, const void *bytes, size_t size);
void fields_integer(Fields *fields, const char *key, int64_t value);
void fields_real(Fields *fields, const char *key, double value);
void fields_flag(Fields *fields, const char *key, bool value);
void fields_json(Fields *fields, const char *key, const json_t *value);
// A list, whose `count` maps the caller then appends to the bytes with fields_append_map.
void fields_list(Fields *fields, const char *key, size_t count);

void fields_append_map(Buffer *out, const Fields *fields);
// One map of the entries of both.
void fields_append_joined(Buffer *out, const Fields *first, const Fields *second);

void fields_clear(Fields *fields);
void fields_free(Fields *fields);
