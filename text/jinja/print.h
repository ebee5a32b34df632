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
