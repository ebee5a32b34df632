#include "model/config_reader.h"

#include <math.h>
#include <string.h>

double config_default(const ConfigReader *reader, const char *key, double fallback) {
    for (const ConfigDefault *each = reader->defaults; each && each->key; each++)
        if (strcmp(each->key, key) == 0)
            return each->value;
    return fallback;
}

const json_t *config_lookup(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

int32_t config_size(ConfigReader *reader, const json_t *object, const char *key, int32_t fallback,
                    int32_t limit) {
    const json_t *value = config_lookup(object, key);
    json_int_t size = json_integer_value(value);
    if (size >= 1 && size <= limit)
        return (int32_t)size;
    if (value)
        REFUSE(reader, "%s must be a whole number from 1 to %d%s", key, limit,
               json_is_string(value) ? ", without quotes" : "");
    return (int32_t)config_default(reader, key, fallback);
}

double config_number(ConfigReader *reader, const json_t *object, const char *key, double fallback) {
    const json_t *value = config_lookup(object, key);
    double number = json_number_value(value);
    if (json_is_number(value) && number >= 0 && number <= 1e30)
        return number;
    if (value)
        REFUSE(reader, "%s must be a number from 0 to 1e30", key);
    else if (isnan(fallback))
        REFUSE(reader, "%s is missing", key);
    return fallback;
}

double config_positive(ConfigReader *reader, const json_t *object, const char *key, double fallback) {
    double number = config_number(reader, object, key, fallback);
    if (number < 1e-30)
        REFUSE(reader, "%s must be above 0", key);
    return number;
}

bool config_flag(ConfigReader *reader, const json_t *object, const char *key, bool fallback) {
    const json_t *value = config_lookup(object, key);
    if (value && !json_is_boolean(value))
        REFUSE(reader, "%s must be true or false", key);
    return json_is_boolean(value) ? json_is_true(value) : config_default(reader, key, fallback) != 0;
}

const char *config_text(ConfigReader *reader, const json_t *object, const char *key, const char *fallback) {
    const json_t *value = config_lookup(object, key);
    if (value && !json_is_string(value))
        REFUSE(reader, "%s must be text", key);
    return json_is_string(value) ? json_string_value(value) : fallback;
}
