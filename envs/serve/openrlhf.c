#include "envs/serve/openrlhf.h"

#include "envs/protocol/unpack.h"

#include <string.h>

char *openrlhf_write_query(const json_t *request) {
    const json_t *sample = json_array_get(json_object_get(request, "samples"), 0);
    const json_t *completion = json_object_get(sample, "raw_completion");
    json_t *prompt = json_object_get(request, "prompt");
    json_t *query =
        json_pack("{s:[s%+%], s:[O], s:[s]}", "query", json_string_value(prompt), json_string_length(prompt),
                  json_string_value(completion), json_string_length(completion), "prompts", prompt, "labels",
                  map_text(request, "answer"));
    char *text = json_dumps(query, JSON_COMPACT);
    REQUIRE(text);
    json_decref(query);
    return text;
}

// Servers answer one query with a value, or with a list of one.
static json_t *only_value(json_t *value) {
    while (json_array_size(value) == 1)
        value = json_array_get(value, 0);
    return value;
}

// Lists and maps are left out: they make no metric, and may nest deeper than a frame can.
static void add_extra(json_t *extras, const char *name, json_t *value) {
    value = only_value(value);
    if (value && !json_is_array(value) && !json_is_object(value))
        json_object_set_new(extras, name, json_pack("[O]", value));
}

static json_t *extras_of(const json_t *reply) {
    json_t *extras = json_object(), *value;
    add_extra(extras, "score", json_object_get(reply, "scores"));
    const char *name;
    json_object_foreach(only_value(json_object_get(reply, "extra_logs")), name, value)
        add_extra(extras, name, value);
    return extras;
}

// Python's json module writes NaN and Infinity, which are not JSON. Outside strings, this puts null for them.
static void append_strict(Buffer *out, const char *body, size_t size) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool in_string = false;
    for (size_t at = 0; at < size;) {
        size_t length = 0;
        for (size_t i = 0; !in_string && i < sizeof words / sizeof *words; i++)
            if (size - at >= strlen(words[i]) && memcmp(body + at, words[i], strlen(words[i])) == 0)
                length = strlen(words[i]);
        if (length > 0) {
            buffer_append_text(out, "null");
        } else {
            length = in_string && body[at] == '\\' && at + 1 < size ? 2 : 1;
            in_string ^= body[at] == '"';
            buffer_append(out, body + at, length);
        }
        at += length;
    }
}

json_t *openrlhf_read_reply(const char *body, size_t size, Error *error) {
    Buffer strict = {0};
    append_strict(&strict, body, size);
    json_error_t cause;
    json_t *reply =
        json_loadb(buffer_text(&strict), strict.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &cause);
    buffer_free(&strict);
    json_t *reward = only_value(json_object_get(reply, "rewards")), *result = NULL;
    if (!reply)
        error_format(error, "the reply is not JSON: %s", cause.text);
    else if (!json_is_number(reward))
        error_format(error, "the reply's `rewards` is not one finite number for the one query");
    else
        result = json_pack("{s:[O], s:o}", "values", reward, "extras", extras_of(reply));
    json_decref(reply);
    return result;
}
