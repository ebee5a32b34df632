// Undoes what Arrow does to rows. It gives each object the keys of all the others in its column, as null, and
// it keeps uneven values as JSON text.
//
// A column's type has the shape of its values: an object of types for a struct, a list of one type for a list
// or a map, and otherwise one of the words below. python/baton/parquet.py writes them too.
#pragma once

#include "base/fail.h"

#include <jansson.h>

#define ARROW_NULL "null" // no row has a value
#define ARROW_JSON "json" // JSON text
#define ARROW_OTHER "other"

// For JSON files, which may have been written from Arrow: widens `*type`, at first NULL, to hold `value`.
// Objects that differ in their keys are ARROW_OTHER, since Arrow's never do.
void arrow_widen(json_t **type, json_t *value);

// Removes the padding from a list of messages or of tools. Unless `is_parquet`, it does so only if the list
// has a null that people do not write.
void arrow_remove_padding(json_t *list, const json_t *type, bool is_parquet);

// Restores the JSON within an object or a list. `values` counts what the JSON adds.
bool arrow_decode(json_t *container, const json_t *type, size_t *values, Error *error);
