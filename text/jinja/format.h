// The plain cases of Python's two kinds of string formatting.
#pragma once

#include "text/jinja/value.h"

// `pattern % arguments`, for %s, %r, %d, %f and %.Nf.
Str value_format_percent(Pass *pass, Value pattern, Value arguments);
// `pattern.format(...)`, for {}, {0} and {name}.
Str value_format_braces(Pass *pass, Str pattern, const List *positional, const Dict *named);
