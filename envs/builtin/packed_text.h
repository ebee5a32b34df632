// Reads a text that Python has pickled, compressed with zlib and put in base64, as LiveCodeBench's private
// tests are.
#pragma once

#include "envs/builtin/span.h"

// A JSON string that the caller releases. NULL if it is anything else, or unpacks to over 256 MiB.
json_t *packed_text_read(TextSpan packed);
