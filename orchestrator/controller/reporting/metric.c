#include "orchestrator/controller/reporting/metric.h"

void metrics_add_under(json_t *metrics, json_t *more, const char *prefix, ...) {
    va_list arguments;
    va_start(arguments, prefix);
    json_t *start = json_vsprintf(prefix, arguments), *value;
    va_end(arguments);
    const char *name;
    json_object_foreach(more, name, value) {
        char *whole = string_format("%s%s", json_string_value(start), name);
        json_object_set(metrics, whole, value);
        free(whole);
    }
    json_decref(start);
    json_decref(more);
}
