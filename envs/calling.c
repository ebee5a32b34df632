#include "envs/calling.h"

#include <string.h>

// Takes the message over.
static void add_call(Buffer *batch, const Caller *caller, CallKind kind, json_t *message) {
    int32_t environment = catalog_environment(caller->catalog, caller->row);
    CallRoute route = {kind, environment, environment < 0 ? NO_EPISODE : caller->episode,
                       caller->catalog->groups_share_workers ? caller->group : caller->episode};
    json_object_set_new(message, "episode", json_integer(caller->episode));
    call_batch_add(batch, route, message);
}

void calling_open(Buffer *batch, const Caller *caller) {
    add_call(batch, caller, CALL_OPEN, json_pack("{s:O?}", "row", caller->row));
}

void calling_close(Buffer *batch, const Caller *caller) {
    add_call(batch, caller, CALL_CLOSE, json_object());
}

void calling_tool(Buffer *batch, const Caller *caller, const json_t *call) {
    add_call(batch, caller, CALL_TOOL,
             json_pack("{s:o, s:O?}", "name", text_or_null(map_text(call, "name")), "arguments",
                       json_object_get(call, "arguments")));
}

// As TRL shows an error to the model: the text of a Python dict.
static json_t *error_content(const char *message) {
    const char *quote = strchr(message, '\'') && !strchr(message, '"') ? "\"" : "'";
    return json_sprintf("{'error': %s%s%s}", quote, message, quote);
}

json_t *calling_result(const json_t *reply) {
    if (!map_is(reply, "result"))
        return json_pack("{s:o, s:b}", "content", error_content(map_text(reply, "message")), "failed", true);
    json_t *content = json_object_get(reply, "content");
    if (content && !json_is_string(content) && !json_is_null(content))
        return json_pack("{s:o, s:b}", "content", error_content("the tool's reply is not text"), "failed",
                         true);
    return json_pack("{s:O?, s:b, s:O*}", "content", content, "failed",
                     json_is_true(json_object_get(reply, "failed")), "value",
                     json_object_get(reply, "value"));
}
