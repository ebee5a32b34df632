// Reading the objects of a tokenizer's files.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

// The text under `key`, or "" if there is none.
static inline const char *field_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool field_equals(const json_t *object, const char *key, const char *text) {
    return strcmp(field_text(object, key), text) == 0;
}

static inline bool field_flag(const json_t *object, const char *key, bool otherwise) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

// A token is its text, or an object with "content" and flags.
static inline const char *token_content(const json_t *token) {
    return json_is_string(token) ? json_string_value(token) : field_text(token, "content");
}

// The value under `key`, or NULL if it is missing or null.
static inline json_t *field_value(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}
