// Values as text, as Python prints them.
#pragma once

#include "text/jinja/value.h"

// str(value).
Str value_text(Pass *pass, Value value);
// repr(value).
void value_add_repr(StrBuilder *out, Value value);
// HTML-escaped markup. What is markup already stays as it is.
Value value_escape(Pass *pass, Value value);
// A string as it is, or so many spaces.
Str value_indentation(Pass *pass, Value width);

// `pattern % arguments`, for %s, %r, %d, %f and %.Nf.
Str value_format_percent(Pass *pass, Value pattern, Value arguments);
// `pattern.format(...)`, for {}, {0} and {name}.
Str value_format_braces(Pass *pass, Str pattern, const List *positional, const Dict *named);

// The arguments of Python's json.dumps. Those not given are absent.
typedef struct {
    Value ensure_ascii, indent, separators, sort_keys;
} JsonOptions;

Str value_to_json(Pass *pass, Value value, JsonOptions options);
