#include "envs/serve/openrlhf.h"

#include "envs/protocol/packing.h"
#include "text/data/python_json.h"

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

json_t *openrlhf_read_reply(const char *body, size_t size, Error *error) {
    json_t *reply = python_json_load((Stretch){body, body + size}, error);
    json_t *reward = only_value(json_object_get(reply, "rewards")), *result = NULL;
    if (!reply)
        error_prepend(error, "the reply is not JSON");
    else if (!json_is_number(reward))
        error_format(error, "the reply's `rewards` is not one finite number for the one query");
    else
        result = json_pack("{s:[O], s:o}", "values", reward, "extras", extras_of(reply));
    json_decref(reply);
    return result;
}
