#include "text/data/arrow.h"

#include "base/json_limit.h"
#include "text/data/python_json.h"

#include <string.h>

static bool is_word(const json_t *type, const char *word) {
    return json_is_string(type) && strcmp(json_string_value(type), word) == 0;
}

static bool has_same_keys(json_t *left, json_t *right) {
    void *a = json_object_iter(left), *b = json_object_iter(right);
    while (a && b && strcmp(json_object_iter_key(a), json_object_iter_key(b)) == 0) {
        a = json_object_iter_next(left, a);
        b = json_object_iter_next(right, b);
    }
    return !a && !b;
}

// The type of a value's outermost level, with nothing known of what it holds.
static json_t *outer_type(json_t *value) {
    if (json_is_array(value))
        return json_pack("[s]", ARROW_NULL);
    if (!json_is_object(value))
        return json_string(json_is_null(value) ? ARROW_NULL : ARROW_OTHER);
    json_t *type = json_object();
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        json_object_set_new_nocheck(type, json_object_iter_key(at), json_string(ARROW_NULL));
    return type;
}

static void replace(json_t **type, json_t *with) {
    json_decref(*type);
    *type = with;
}

void arrow_widen(json_t **type, json_t *value) {
    if (!*type || is_word(*type, ARROW_NULL))
        replace(type, outer_type(value));
    if (json_is_object(value) && json_is_object(*type) && has_same_keys(value, *type)) {
        for (void *at = json_object_iter(*type); at; at = json_object_iter_next(*type, at)) {
            json_t *member = json_incref(json_object_iter_value(at));
            arrow_widen(&member, json_object_get(value, json_object_iter_key(at)));
            json_object_iter_set_new(*type, at, member);
        }
    } else if (json_is_array(value) && json_is_array(*type)) {
        json_t *item = json_incref(json_array_get(*type, 0));
        for (size_t i = 0; i < json_array_size(value); i++)
            arrow_widen(&item, json_array_get(value, i));
        json_array_set_new(*type, 0, item);
    } else if (!json_is_null(value) && !json_is_string(*type)) {
        replace(type, json_string(ARROW_OTHER));
    }
}

typedef enum { NULL_IS_DATA, NULL_MAY_BE_PADDING, NULL_IS_PADDING } NullKind;

// A null under `key` in `object`, which stands under `parent`. That is NULL for a message or a tool itself.
static NullKind judge_null(const json_t *object, const char *parent, const char *key, const json_t *type,
                           bool is_parquet) {
    if (!parent && json_object_get(object, "role")) {
        if (json_array_size(json_object_get(object, "tool_calls"))) // servers write these with nulls
            return NULL_MAY_BE_PADDING;
        return strcmp(key, "content") == 0 ? NULL_IS_DATA : NULL_IS_PADDING;
    }
    if (parent && strcmp(parent, "properties") == 0) // a parameter's schema is never null
        return NULL_IS_PADDING;
    bool takes_any_value = strcmp(key, "default") == 0 || strcmp(key, "const") == 0;
    // Padding stands for another row's value. But a JSON file may be a part of the rows that gave the type.
    if (is_word(type, ARROW_NULL))
        return takes_any_value || is_parquet ? NULL_IS_DATA : NULL_MAY_BE_PADDING;
    return takes_any_value ? NULL_MAY_BE_PADDING : NULL_IS_PADDING;
}

// Removes the nulls that are of the kind `least` or surer, and tells whether there were any.
static bool remove_nulls(json_t *value, const json_t *type, const char *parent, NullKind least,
                         bool is_parquet) {
    bool found = false;
    for (size_t i = 0; json_is_array(type) && i < json_array_size(value); i++)
        found |= remove_nulls(json_array_get(value, i), json_array_get(type, 0), parent, least, is_parquet);
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe(value, next, key, member) {
        const json_t *inner = json_object_get(type, key);
        if (inner && !json_is_null(member))
            found |= remove_nulls(member, inner, key, least, is_parquet);
        else if (inner && judge_null(value, parent, key, inner, is_parquet) >= least)
            found |= json_object_del(value, key) == 0;
    }
    return found;
}

static bool remove_if_padded(json_t *list, const json_t *type) {
    if (!remove_nulls(list, type, NULL, NULL_IS_PADDING, false))
        return false;
    remove_nulls(list, type, NULL, NULL_MAY_BE_PADDING, false);
    return true;
}

void arrow_remove_padding(json_t *list, const json_t *type, bool is_parquet) {
    if (is_parquet) {
        remove_nulls(list, type, NULL, NULL_MAY_BE_PADDING, true);
    } else if (list && !remove_if_padded(list, type)) {
        json_t *own = NULL; // the file may be joined from several, each with a type of its own
        arrow_widen(&own, list);
        remove_if_padded(list, own);
        json_decref(own);
    }
}

static json_t *parse_text(const json_t *string, size_t *values, Error *error) {
    Stretch text = {json_string_value(string), json_string_value(string) + json_string_length(string)};
    *values += json_count_values(text.at, stretch_size(text));
    return json_check_count(*values, "the row", error) ? python_json_load(text, error) : NULL;
}

// A new reference to what is to stand in the value's place, or NULL on failure.
static json_t *decoded(json_t *value, const json_t *type, size_t *values, Error *error) {
    if (is_word(type, ARROW_JSON) && json_is_string(value))
        return parse_text(value, values, error);
    return arrow_decode(value, type, values, error) ? json_incref(value) : NULL;
}

bool arrow_decode(json_t *container, const json_t *type, size_t *values, Error *error) {
    const json_t *item_type = json_array_get(type, 0);
    for (size_t i = 0; item_type && i < json_array_size(container); i++)
        if (json_array_set_new(container, i, decoded(json_array_get(container, i), item_type, values, error)))
            return false;
    for (void *at = json_object_iter(container); at; at = json_object_iter_next(container, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *inner = item_type ? item_type : json_object_get(type, key);
        if (inner && json_object_iter_set_new(container, at,
                                              decoded(json_object_iter_value(at), inner, values, error)))
            return error_wrap(error, "\"%s\"", key);
    }
    return true;
}
