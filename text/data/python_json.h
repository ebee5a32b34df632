// Reads JSON as Python writes it, with Jansson.
#pragma once

#include "text/data/window.h"

#include <jansson.h>

// NULL unless the whole text is one value. NaN and the infinities become null, and an integer beyond 64 bits
// becomes its digits, as text.
json_t *python_json_load(Stretch text, Error *error);
