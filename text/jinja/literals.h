// String and number literals. The text that they are read from is followed by a NUL.
#pragma once

#include "text/jinja/value.h"

// Each reads the literal that `rest` begins with, and returns its size.
size_t lex_string(Pass *pass, Str rest, Value *out);
size_t lex_number(Pass *pass, Str rest, bool integer_only, Value *out);
