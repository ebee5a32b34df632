// Finds methods, and holds those of lists, dicts and loops.
#pragma once

#include "text/jinja/value.h"

// VALUE_ABSENT if there is none.
Value builtin_method(Pass *pass, Value self, Str name);
