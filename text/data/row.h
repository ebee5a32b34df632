// The fields of a row, by dotted keys, and text templates that are filled from them.
#pragma once

#include "base/buffer.h"

#include "base/memory.h"

#include <jansson.h>

// Where verl's rows keep their source and their answer.
#define ROW_SOURCE_KEY "data_source"
#define ROW_GROUND_TRUTH_KEY "reward_model.ground_truth"

// Dotted keys. It owns them, and a NULL follows the last.
typedef VECTOR(char *) RowKeys;

// Ignores a NULL.
void row_keys_add(RowKeys *keys, const char *key);
// Adds each {key} of a template.
void row_keys_add_template(RowKeys *keys, const char *template);
void row_keys_free(RowKeys *keys);

// The value under `key`, in which dots reach into objects: "reward_model.ground_truth". The row
// keeps it. If there is none, gives NULL and lists the keys that there are in `error`, unless that is NULL.
json_t *row_field(const json_t *row, const char *key, Error *error);

// Appends a field's text. A value that is not text is given as JSON, and null is an error.
bool row_append_field(const json_t *row, const char *key, Buffer *out, Error *error);

// Appends `template`, with each {key} replaced by that field's text.
bool row_fill_template(const json_t *row, const char *template, Buffer *out, Error *error);
