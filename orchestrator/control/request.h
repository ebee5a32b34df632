// What a user may ask of a running job. A request is one JSON object, as docs/clusters.md describes.
#pragma once

#include "base/fail.h"

#include <jansson.h>

enum { REQUEST_PROTOCOL = 1, REQUEST_MAX_BYTES = 1 << 18 };

// The settings that a rescale may change. A NULL `field` ends the table.
typedef struct {
    const char *field, *option, *setting; // its name in a request, on the command line and in a job
    int most;                             // of a count; 0 for what is true or false
} RescaleSetting;
extern const RescaleSetting rescale_settings[];

// The caller releases what these three return.
json_t *request_create(const char *command);
// NULL unless the text is a valid request.
json_t *request_parse(const char *text, size_t size, Error *error);
// The answer that refuses a request.
json_t *request_refusal(const char *cause);

bool request_check(const json_t *request, Error *error);
bool request_is(const json_t *request, const char *command);
// Adds the settings that a rescale changes to `settings`, under their dotted keys.
void request_add_settings(const json_t *request, json_t *settings);
