// The fields of a row, by dotted keys, and text templates that are filled from them.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// The value under `key`, in which dots reach into objects: "reward_model.ground_truth". The row
// keeps it. If there is none, gives NULL and lists the keys that there are in `error`, unless that is NULL.
json_t *row_field(const json_t *row, const char *key, Error *error);

// Appends a field's text. A value that is not text is given as JSON, and null is an error.
bool row_append_field(const json_t *row, const char *key, Buffer *out, Error *error);

// Appends `template`, with each {key} replaced by that field's text.
bool row_fill_template(const json_t *row, const char *template, Buffer *out, Error *error);
