#include "text/dialogue/calls.h"

#include "base/buffer.h"

#include <string.h>

static const char SPACES[] = " \t\r\n";
static const char CALL_OPENER[] = "<tool_call>", CALL_CLOSER[] = "</tool_call>";
static const char THINK_OPENER[] = "<think>", THINK_CLOSER[] = "</think>";

json_t *call_create(const char *name, json_t *arguments) {
    return json_pack("{ss s{ss so}}", "type", "function", "function", "name", name, "arguments", arguments);
}

const char *call_name(const json_t *call) {
    return json_string_value(json_object_get(json_object_get(call, "function"), "name"));
}

json_t *call_arguments(const json_t *call) {
    return json_object_get(json_object_get(call, "function"), "arguments");
}

static void skip_spaces(const char **at) {
    *at += strspn(*at, SPACES);
}

static bool skip_word(const char **at, const char *word) {
    bool is_there = strncmp(*at, word, strlen(word)) == 0;
    *at += is_there ? strlen(word) : 0;
    return is_there;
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

// The JSON decides where a call ends, so an argument may hold the closing tag.
static bool read_call(const char **at, const char *end, const char *arguments_key, json_t *calls) {
    json_error_t stop;
    json_t *value = json_loadb(*at, (size_t)(end - *at), JSON_DISABLE_EOF_CHECK, &stop);
    const char *name = json_string_value(json_object_get(value, "name"));
    json_t *arguments = json_object_get(value, arguments_key);
    bool has_arguments = json_is_object(arguments);
    bool ok = name && (has_arguments || !arguments || json_is_null(arguments)) &&
              !is_deeper_than(value, CALL_MAX_DEPTH);
    if (ok) {
        json_array_append_new(calls,
                              call_create(name, has_arguments ? json_incref(arguments) : json_object()));
        *at += stop.position;
        skip_spaces(at);
    }
    json_decref(value);
    return ok;
}

static bool read_tagged_calls(const char *at, Buffer *content, json_t *calls) {
    const char *end = at + strlen(at);
    for (const char *opener; (opener = strstr(at, CALL_OPENER)); skip_spaces(&at)) {
        buffer_append(content, at, (size_t)(opener - at) - (opener > at && opener[-1] == '\n'));
        at = opener + strlen(CALL_OPENER);
        if (!read_call(&at, end, "arguments", calls) || !skip_word(&at, CALL_CLOSER))
            return false;
    }
    buffer_append_text(content, at);
    return true;
}

static bool is_bare_call(const char **at) {
    const char *start = *at;
    skip_spaces(&start);
    skip_word(&start, "<|python_tag|>");
    const char *key = start;
    if (!skip_word(&key, "{"))
        return false;
    skip_spaces(&key);
    // Other JSON is an answer.
    bool is_call =
        (skip_word(&key, "\"name\"") || skip_word(&key, "\"type\"")) && strstr(key, "\"parameters\"");
    *at = is_call ? start : *at;
    return is_call;
}

static bool read_calls(const char *at, CallSyntax syntax, Buffer *content, json_t *calls) {
    if (syntax == CALLS_BARE && is_bare_call(&at))
        return read_call(&at, at + strlen(at), "parameters", calls) && !*at;
    return read_tagged_calls(at, content, calls);
}

// Returns where the reasoning ends. The generation prompt may have opened it, and calls in it are not made.
static const char *read_reasoning(const char *text, json_t *message) {
    const char *start = text, *closer = strstr(text, THINK_CLOSER), *call = strstr(text, CALL_OPENER);
    skip_spaces(&start);
    if (!skip_word(&start, THINK_OPENER) && (!closer || (call && call < closer)))
        return text;
    skip_spaces(&start);
    const char *rest = closer ? closer : start + strlen(start), *end = rest;
    while (end > start && strchr(SPACES, end[-1]))
        end--;
    if (end > start)
        json_object_set_new(message, "reasoning_content", json_stringn(start, (size_t)(end - start)));
    skip_word(&rest, THINK_CLOSER);
    skip_spaces(&rest);
    return rest;
}

json_t *calls_parse(const char *text, CallSyntax syntax, bool *is_malformed) {
    json_t *message = json_pack("{ss}", "role", "assistant"), *calls = json_array();
    Buffer content = {0};
    *is_malformed = !read_calls(read_reasoning(text, message), syntax, &content, calls);
    if (*is_malformed)
        json_object_del(message, "reasoning_content");
    else if (json_array_size(calls) > 0)
        json_object_set(message, "tool_calls", calls);
    REQUIRE(json_object_set_new(message, "content",
                                json_string(*is_malformed ? text : buffer_text(&content))) == 0);
    json_decref(calls);
    buffer_free(&content);
    return message;
}
