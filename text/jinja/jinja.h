// The Jinja of chat templates, as the sandboxed environment of transformers runs it.
// Errors read "name:line: cause".
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdint.h>

typedef struct JinjaTemplate JinjaTemplate;

// `name` is for messages. `*out` is NULL after an error.
bool jinja_compile(JinjaTemplate **out, const char *name, const char *source, size_t size, Error *error);

// Appends to `out`, which an error leaves as it was. `variables` is an object, and `now` is the
// Unix time that `strftime_now` reports. Thread-safe.
bool jinja_render(const JinjaTemplate *compiled, const json_t *variables, int64_t now, Buffer *out,
                  Error *error);

// NULL is fine.
void jinja_free(JinjaTemplate *compiled);
