// Python's json.dumps, byte for byte. Jansson prints floats and separators differently.
#pragma once

#include "text/jinja/value.h"

// The arguments of Python's json.dumps. Those not given are absent.
typedef struct {
    Value ensure_ascii, indent, separators, sort_keys;
} JsonOptions;

Str value_to_json(Pass *pass, Value value, JsonOptions options);
