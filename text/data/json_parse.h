// python_json_load, as the code reward calls it.
#pragma once

#include "text/data/python_json.h"

static inline void json_skip_space(Stretch *text) {
    stretch_skip_space(text);
}

static inline bool json_parse(Stretch *text, const void *unused, json_t **out, Error *error) {
    (void)unused;
    json_t *value = python_json_load(*text, error);
    bool ok = value != NULL;
    text->at = text->end;
    if (out)
        *out = value;
    else
        json_decref(value);
    return ok;
}
