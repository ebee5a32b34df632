#include "envs/calling.h"

#include "envs/protocol/unpack.h"

#include <string.h>

// Takes the fields over.
static void add_call(Buffer *batch, const Caller *caller, CallKind kind, const char *tool, Fields *fields) {
    int32_t environment = catalog_environment(caller->catalog, caller->row);
    CallRoute route = {kind, environment, environment < 0 ? NO_EPISODE : caller->episode,
                       caller->catalog->groups_share_workers ? caller->group : caller->episode};
    fields_integer(fields, "episode", caller->episode);
    call_batch_add(batch, route, tool, fields);
    fields_free(fields);
}

void calling_open(Buffer *batch, const Caller *caller) {
    Fields fields = {0};
    fields_json(&fields, "row", caller->row);
    add_call(batch, caller, CALL_OPEN, NULL, &fields);
}

void calling_close(Buffer *batch, const Caller *caller) {
    add_call(batch, caller, CALL_CLOSE, NULL, &(Fields){0});
}

void calling_tool(Buffer *batch, const Caller *caller, const json_t *call) {
    Fields fields = {0};
    fields_text(&fields, "name", map_text(call, "name"));
    fields_json(&fields, "arguments", json_object_get(call, "arguments"));

    add_call(batch, caller, CALL_TOOL, map_text(call, "name"), &fields);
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
