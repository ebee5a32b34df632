#include "text/data/row.h"

#include "base/memory.h"

#include <ctype.h>
#include <string.h>

// `object` is what the first `reached` bytes of `key` lead to.
static void explain_missing(const json_t *object, const char *key, size_t reached, Error *error) {
    Buffer keys = {0};
    json_t *listed = (json_t *)object;
    for (void *at = json_object_iter(listed); at; at = json_object_iter_next(listed, at))
        buffer_format(&keys, "%s%.*s%s", keys.size ? ", " : "", (int)reached, key, json_object_iter_key(at));
    error_format(error, "the row has no \"%s\"; it has: %s", key, keys.size ? keys.data : "nothing there");
    buffer_free(&keys);
}

json_t *row_field(const json_t *row, const char *key, Error *error) {
    // A column whose own name has a dot comes first.
    json_t *value = json_object_get(row, key);
    if (value || (!error && !strchr(key, '.')))
        return value;
    char *path = string_clone(key), *rest = path;
    for (char *dot; !value && (dot = strchr(rest, '.'));) {
        *dot = '\0';
        const json_t *inner = json_object_get(row, rest);
        if (!json_is_object(inner))
            break;
        row = inner;
        rest = dot + 1;
        value = json_object_get(row, rest);
    }
    if (!value && error)
        explain_missing(row, key, (size_t)(rest - path), error);
    free(path);
    return value;
}

// With the fewest digits that give the number back: 0.1, and not 0.10000000000000001.
static char *real_text(const json_t *value) {
    for (size_t digits = 15;; digits++) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        REQUIRE(text);
        if (digits == 17 || strtod(text, NULL) == json_real_value(value))
            return text;
        free(text);
    }
}

bool row_append_field(const json_t *row, const char *key, Buffer *out, Error *error) {
    const json_t *value = row_field(row, key, error);
    if (!value)
        return false;
    if (json_is_null(value))
        return error_set(error, "\"%s\" is null", key);
    if (json_is_string(value)) {
        if (strlen(json_string_value(value)) != json_string_length(value))
            return error_set(error, "\"%s\" holds a NUL character", key);
        buffer_append_text(out, json_string_value(value));
        return true;
    }
    char *text = json_is_real(value) ? real_text(value) : json_dumps(value, JSON_ENCODE_ANY);
    REQUIRE(text);
    buffer_append_text(out, text);
    free(text);
    return true;
}

static bool starts_name(char byte) {
    return isalpha((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

// The length of the name if `text` starts with {name}, or else 0.
static size_t field_name_length(const char *text) {
    if (text[0] != '{' || !starts_name(text[1]))
        return 0;
    size_t end = 2;
    while (starts_name(text[end]) || isdigit((unsigned char)text[end]) || text[end] == '.')
        end++;
    return text[end] == '}' ? end - 1 : 0;
}

// Whether a brace after this text opens an argument in LaTeX, as in \frac{a}{b} and x^{n}. Without
// this, "put it in \boxed{answer}" would give the answer away.
static bool expects_latex_argument(const char *text, size_t size) {
    if (size && strchr("^_}", text[size - 1]))
        return true;
    size_t start = size;
    while (start && isalpha((unsigned char)text[start - 1]))
        start--;
    return start && start < size && text[start - 1] == '\\';
}

// The brace of the first field after `literal`, which is where the last field ended. NULL if there is none.
static const char *next_field(const char *literal) {
    const char *at = literal;
    while ((at = strchr(at, '{')) &&
           (!field_name_length(at) || expects_latex_argument(literal, (size_t)(at - literal))))
        at++;
    return at;
}

bool row_fill_template(const json_t *row, const char *template, Buffer *out, Error *error) {
    const char *literal = template;
    for (const char *at; (at = next_field(literal)); literal = at + field_name_length(at) + 2) {
        buffer_append(out, literal, (size_t)(at - literal));
        char *key = strndup(at + 1, field_name_length(at));
        REQUIRE(key);
        bool ok = row_append_field(row, key, out, error);
        free(key);
        if (!ok)
            return error_wrap(error, "in the prompt template");
    }
    if (literal == template)
        return error_set(error, "the prompt template has no {column} field");
    buffer_append_text(out, literal);
    return true;
}

static void take_key(RowKeys *keys, char *key) {
    PUSH(keys, key);
    PUSH(keys, NULL);
    keys->count--;
}

void row_keys_add(RowKeys *keys, const char *key) {
    if (key)
        take_key(keys, string_clone(key));
}

void row_keys_add_template(RowKeys *keys, const char *template) {
    for (const char *at; (at = next_field(template)); template = at + field_name_length(at) + 2)
        take_key(keys, string_format("%.*s", (int)field_name_length(at), at + 1));
}

void row_keys_free(RowKeys *keys) {
    for (size_t i = 0; i < keys->count; i++)
        free(keys->items[i]);
    free(keys->items);
    *keys = (RowKeys){0};
}
