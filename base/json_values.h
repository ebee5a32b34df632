// Numbers as JSON. JSON has no NaN or infinity, so those become null.
#pragma once

#include <jansson.h>
#include <stdint.h>

// Enough digits for an fp32 value to come back as it was.
#define JSON_LINE_FLAGS JSON_REAL_PRECISION(9)

json_t *json_finite(double value);
json_t *json_floats(const float *values, int32_t count);
json_t *json_ids(const int32_t *ids, int32_t count);

// As json_dumps, with 15 digits so that 0.1 stays 0.1. Only if that changes a value are all 17 written.
char *json_dumps_readable(const json_t *json, size_t flags);
