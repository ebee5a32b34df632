#include "text/dialogue/arguments.h"

#include "text/dialogue/scanning.h"
#include "text/tokenizer/fields.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

typedef struct {
    const char *text; // trimmed, and not empty
    bool overflows;
} Spelling;

static json_t *as_integer(Spelling *spelling) {
    char *end = NULL;
    errno = 0;
    long long value = strtoll(spelling->text, &end, 10);
    spelling->overflows |= !*end && errno;
    return *end || errno ? NULL : json_integer(value);
}

static json_t *as_number(const char *text) {
    char *end = NULL;
    double value = strtod(text, &end);
    if (*end || !isfinite(value) || strpbrk(text, "xX"))
        return NULL;
    bool is_whole = value == floor(value) && fabs(value) < 0x1p63 && !strchr(text, '.');
    return is_whole ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *as_boolean(const char *text) {
    if (strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0)
        return json_true();
    return strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0 ? json_false() : NULL;
}

static json_t *as_container(Spelling *spelling, char opener) {
    if (spelling->text[0] != opener)
        return NULL;
    json_error_t cause;
    json_t *value = json_loads(spelling->text, 0, &cause);
    spelling->overflows |= !value && json_error_code(&cause) == json_error_numeric_overflow;
    return value;
}

// NULL if the text is no such value, or `type` is NULL.
static json_t *as_type(Spelling *spelling, const char *type) {
    const char *text = spelling->text;
    if (!type)
        return NULL;
    if (strcmp(type, "integer") == 0)
        return as_integer(spelling);
    if (strcmp(type, "number") == 0)
        return as_number(text);
    if (strcmp(type, "boolean") == 0)
        return as_boolean(text);
    if (strcmp(type, "null") == 0)
        return strcmp(text, "null") == 0 || strcmp(text, "None") == 0 ? json_null() : NULL;
    if (strcmp(type, "object") == 0)
        return as_container(spelling, '{');
    return strcmp(type, "array") == 0 ? as_container(spelling, '[') : NULL;
}

static json_t *as_schema(Spelling *spelling, const json_t *schema) {
    const json_t *types = json_object_get(schema, "type"), *choices = json_object_get(schema, "anyOf");
    json_t *value = as_type(spelling, json_string_value(types));
    for (size_t i = 0; !value && i < json_array_size(types); i++)
        value = as_type(spelling, json_string_value(json_array_get(types, i)));
    for (size_t i = 0; !value && i < json_array_size(choices); i++)
        value = as_schema(spelling, json_array_get(choices, i));
    return value || !field_flag(schema, "nullable", false) ? value : as_type(spelling, "null");
}

static const json_t *parameters_of(const char *name, const json_t *tools) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i), *wrapped = field_value(tool, "function");
        const json_t *function = wrapped ? wrapped : tool;
        if (field_equals(function, "name", name))
            return json_object_get(json_object_get(function, "parameters"), "properties");
    }
    return NULL;
}

bool arguments_apply_schema(json_t *arguments, const char *tool_name, const json_t *tools) {
    const json_t *parameters = parameters_of(tool_name, tools);
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at)) {
        const char *text = json_string_value(json_object_iter_value(at));
        if (!text || !text[strspn(text, SPACES)])
            continue;
        json_t *trimmed = trimmed_string(text, text + strlen(text));
        Spelling spelling = {json_string_value(trimmed)};
        json_t *value = as_schema(&spelling, json_object_get(parameters, json_object_iter_key(at)));
        json_decref(trimmed);
        if (value)
            json_object_iter_set_new(arguments, at, value);
        else if (spelling.overflows)
            return false;
    }
    return true;
}
