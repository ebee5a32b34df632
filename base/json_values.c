#include "base/json_values.h"

#include "base/fail.h"

#include <math.h>
#include <stdlib.h>

json_t *json_finite(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_floats(const float *values, int32_t count) {
    json_t *array = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(array, json_finite(values[i]));
    return array;
}

json_t *json_ids(const int32_t *ids, int32_t count) {
    json_t *array = json_array();
    for (int32_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(ids[i]));
    return array;
}

char *json_dumps_readable(const json_t *json, size_t flags) {
    char *text = json_dumps(json, flags | JSON_REAL_PRECISION(15));
    json_t *again = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!json_equal(json, again)) {
        free(text);
        text = json_dumps(json, flags);
    }
    json_decref(again);
    REQUIRE(text);
    return text;
}
