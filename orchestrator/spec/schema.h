// What YAML's core schema makes of scalars, in both directions.
#pragma once

#include "base/buffer.h"
#include "orchestrator/spec/node.h"

#include <jansson.h>

// Each is false unless the whole text is such a value. Numbers must fit and be finite.
bool schema_flag(const char *text, bool *out);
bool schema_integer(const char *text, int64_t *out);
bool schema_real(const char *text, double *out);

// A scalar that is quoted, or is nothing else, becomes a string.
json_t *schema_to_json(const Node *node);

// Appends a document in block style that reads back as `value`, under YAML 1.1 too.
void schema_write(json_t *value, Buffer *out);
// Appends the shortest text that reads back as `value`.
void schema_write_real(double value, Buffer *out);
