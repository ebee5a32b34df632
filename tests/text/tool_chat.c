// Renders chats for the Python tests. Reads a JSON list of requests, each with "folder", "messages"
// and optionally "tools", "add_generation_prompt" and "variables". Writes a list of {"text"} or {"error"}.
#include "text/chat.h"

#include <stdio.h>

static bool render(const json_t *request, Buffer *text, Error *error) {
    ChatTemplate *chat = NULL;
    if (!chat_template_load(&chat, json_string_value(json_object_get(request, "folder")), error))
        return false;
    if (!chat)
        return error_set(error, "no template");
    bool ok =
        chat_template_render(chat, json_object_get(request, "messages"), json_object_get(request, "tools"),
                             json_is_true(json_object_get(request, "add_generation_prompt")),
                             json_object_get(request, "variables"), text, error);
    chat_template_free(chat);
    return ok;
}

int main(void) {
    json_error_t cause;
    json_t *requests = json_loadf(stdin, JSON_ALLOW_NUL, &cause);
    if (!requests)
        fatal("cannot read the requests: %s", cause.text);
    json_t *replies = json_array();
    for (size_t i = 0; i < json_array_size(requests); i++) {
        Buffer text = {0};
        Error error;
        json_array_append_new(replies, render(json_array_get(requests, i), &text, &error)
                                           ? json_pack("{s:s%}", "text", buffer_text(&text), text.size)
                                           : json_pack("{s:s}", "error", error.message));
        buffer_free(&text);
    }
    int status = json_dumpf(replies, stdout, 0) == 0 ? EXIT_DONE : EXIT_FAILED;
    json_decref(replies);
    json_decref(requests);
    return status;
}
