#include "text/dialogue/calls.h"

#include "base/memory.h"
#include "text/dialogue/arguments.h"
#include "text/dialogue/scanning.h"

#include <ctype.h>

json_t *call_create(const char *name, json_t *arguments) {
    return json_pack("{ss s{ss so}}", "type", "function", "function", "name", name, "arguments", arguments);
}

const char *call_name(const json_t *call) {
    return json_string_value(json_object_get(json_object_get(call, "function"), "name"));
}

json_t *call_arguments(const json_t *call) {
    return json_object_get(json_object_get(call, "function"), "arguments");
}

json_t *call_with_trial_id(json_t *call) {
    json_object_set_new(call, "id", json_string(CALL_TRIAL_ID));
    return call;
}

const char *call_id(const json_t *call) {
    const char *id = json_string_value(json_object_get(call, "id"));
    size_t size = 0;
    while (id && isalnum((unsigned char)id[size]))
        size++;
    return size == strlen(CALL_TRIAL_ID) && !id[size] ? id : CALL_TRIAL_ID;
}

// The JSON decides where it ends, so an argument may hold the closing tag.
static json_t *take_json(const char **at, const char *end) {
    json_error_t stop;
    json_t *value = json_loadb(*at, (size_t)(end - *at), JSON_DISABLE_EOF_CHECK, &stop);
    *at += value ? stop.position : 0;
    return value;
}

// The text up to `closer`, which it moves over. NULL if there is none.
static json_t *take_until(const char **at, const char *closer) {
    const char *start = *at, *end = strstr(start, closer);
    if (!end)
        return NULL;
    *at = end + strlen(closer);
    return trimmed_string(start, end);
}

json_t *call_if_whole(json_t *name, json_t *arguments) {
    json_t *call = json_is_string(name) && json_is_object(arguments)
                       ? call_create(json_string_value(name), json_incref(arguments))
                       : NULL;
    json_decref(name);
    json_decref(arguments);
    return call;
}

static json_t *call_of_json(const json_t *value, const char *arguments_key) {
    json_t *arguments = json_object_get(value, arguments_key);
    return call_if_whole(json_incref(json_object_get(value, "name")),
                         !arguments || json_is_null(arguments) ? json_object() : json_incref(arguments));
}

static json_t *read_json(const char **at, const char *end, const char *arguments_key) {
    json_t *value = take_json(at, end), *call = call_of_json(value, arguments_key);
    json_decref(value);
    return call;
}

// Pairs of `key_opener` key `key_closer` `value_opener` value `value_closer`.
typedef struct {
    const char *key_opener, *key_closer, *value_opener, *value_closer;
} PairTags;

static json_t *read_pairs(const char **at, PairTags tags) {
    json_t *arguments = json_object();
    for (skip_spaces(at); arguments && skip_word(at, tags.key_opener); skip_spaces(at)) {
        json_t *key = take_until(at, tags.key_closer);
        skip_spaces(at);
        json_t *value = key && skip_word(at, tags.value_opener) ? take_until(at, tags.value_closer) : NULL;
        if (value) {
            json_object_set_new(arguments, json_string_value(key), value);
        } else {
            json_decref(arguments);
            arguments = NULL;
        }
        json_decref(key);
    }
    return arguments;
}

// {"name": "f", "arguments": {"a": 1}}
static json_t *read_hermes(const char **at, const char *end) {
    return read_json(at, end, "arguments");
}

// {"name": "f", "parameters": {"a": 1}}
static json_t *read_llama(const char **at, const char *end) {
    return read_json(at, end, "parameters");
}

// <function=f><parameter=a>1</parameter></function>
static json_t *read_qwen_xml(const char **at, const char *end) {
    (void)end;
    if (!skip_word(at, "<function="))
        return NULL;
    json_t *name = take_until(at, ">");
    json_t *arguments = read_pairs(at, (PairTags){"<parameter=", ">", "", "</parameter>"});
    skip_word(at, "</function>");
    return call_if_whole(name, arguments);
}

// f<arg_key>a</arg_key><arg_value>1</arg_value>
static json_t *read_glm(const char **at, const char *end) {
    (void)end;
    size_t size = strcspn(*at, "<" SPACES);
    json_t *name = size ? json_stringn(*at, size) : NULL;
    *at += size;
    return call_if_whole(
        name, read_pairs(at, (PairTags){"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}));
}

// [{"name": "f", "arguments": {"a": 1}, "id": "a1b2c3d4e"}]
static json_t *read_mistral_list(const char **at, const char *end) {
    json_t *list = take_json(at, end);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *call = call_of_json(json_array_get(list, i), "arguments");
        json_t *id = json_object_get(json_array_get(list, i), "id");
        if (json_is_string(id))
            json_object_set(call, "id", id);
        if (json_array_set_new(list, i, call) != 0)
            json_array_clear(list);
    }
    return list;
}

// f[ARGS]{"a": 1}, or f[CALL_ID]a1b2c3d4e[ARGS]{"a": 1}
static json_t *read_mistral(const char **at, const char *end) {
    if (**at == '[')
        return read_mistral_list(at, end);
    const char *mark = strchr(*at, '[');
    bool has_id = mark && skip_word(&mark, "[CALL_ID]");
    json_t *name = take_until(at, has_id ? "[CALL_ID]" : "[ARGS]"),
           *id = has_id ? take_until(at, "[ARGS]") : NULL;
    json_t *call = call_if_whole(name, has_id && !id ? NULL : take_json(at, end));
    json_object_set_new(call, "id", id);
    return call;
}

const CallForm CALL_FORMS[] = {
    {"<tool_call>", "</tool_call>", read_hermes},
    {"<tool_call>", "</tool_call>", read_qwen_xml, .trims_content = true},
    {"<tool_call>", "</tool_call>", read_glm, .trims_content = true},
    {"[TOOL_CALLS]", "", read_mistral, .trims_content = true, .is_mistral = true},
    {NULL, "", read_llama, .trims_content = true},
    {NULL, "", .trims_content = true, .has_channels = true},
};
const size_t CALL_FORM_COUNT = LENGTH(CALL_FORMS);

const char *call_find_bare(const char *text) {
    skip_spaces(&text);
    skip_word(&text, "<|python_tag|>");
    const char *key = text;
    if (!skip_word(&key, "{"))
        return NULL;
    skip_spaces(&key);
    // Other JSON is an answer.
    bool is_call =
        (skip_word(&key, "\"name\"") || skip_word(&key, "\"type\"")) && strstr(key, "\"parameters\"");
    return is_call ? text : NULL;
}

static bool is_deeper_than(json_t *value, int depth) {
    if (depth == 0)
        return json_is_array(value) || json_is_object(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (is_deeper_than(json_array_get(value, i), depth - 1))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (is_deeper_than(json_object_iter_value(at), depth - 1))
            return true;
    return false;
}

bool call_accept(json_t *call, const json_t *tools, json_t *calls) {
    return call && arguments_apply_schema(call_arguments(call), call_name(call), tools) &&
           !is_deeper_than(json_object_get(call, "function"), CALL_MAX_DEPTH) &&
           json_array_append(calls, call) == 0;
}

bool call_read(const CallForm *form, const char **at, const char *end, const json_t *tools, json_t *calls) {
    skip_spaces(at);
    json_t *read = form->read(at, end);
    skip_spaces(at);
    bool ok = skip_word(at, form->closer) &&
              (json_is_array(read) ? json_array_size(read) > 0 : call_accept(read, tools, calls));
    for (size_t i = 0; ok && i < json_array_size(read); i++)
        ok = call_accept(json_array_get(read, i), tools, calls);
    json_decref(read);
    return ok;
}
