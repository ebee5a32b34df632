// Metrics are flat JSON objects.
#pragma once

#include "base/json_values.h"
#include "base/memory.h"

#include <math.h>

// A value that is not finite becomes null.
static inline void metric_set(json_t *metrics, const char *name, double value) {
    json_object_set_new(metrics, name, json_finite(value));
}

static inline void metric_set_count(json_t *metrics, const char *name, int64_t value) {
    json_object_set_new(metrics, name, json_integer(value));
}

// NaN if it is absent, or was not finite.
static inline double metric_value(const json_t *metrics, const char *name) {
    const json_t *value = json_object_get(metrics, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

// Adds those of `more`, with a prefix before their names, and releases it.
void metrics_add_under(json_t *metrics, json_t *more, const char *prefix, ...) PRINTF_LIKE(3, 4);
