#include "text/dialogue/turn.h"

#include "base/buffer.h"
#include "text/dialogue/harmony.h"
#include "text/dialogue/scanning.h"

typedef struct {
    TurnContext context;
    const char *at, *end;
    Buffer content, reasoning;
    json_t *calls;
} Reader;

// From after the opener. Calls in it are not made.
static void read_reasoning(Reader *reader, const char *tag) {
    const char *closer = strstr(reader->at, tag), *end = closer ? closer : reader->end;
    buffer_append(&reader->reasoning, reader->at, (size_t)(end - reader->at));
    reader->at = end;
    skip_word(&reader->at, tag);
    skip_spaces(&reader->at);
}

static bool read_call(Reader *reader, const CallForm *form) {
    bool ok = call_read(form, &reader->at, reader->end, reader->context.tools, reader->calls);
    skip_spaces(&reader->at);
    return ok;
}

// A template may open the reasoning in words of its own, or a model may leave the opener out.
static bool starts_in_reasoning(const char *text, const CallForm *form) {
    const char *closer = strstr(text, THINK_CLOSER), *opener = strstr(text, THINK_OPENER);
    const char *call = strstr(text, form->opener);
    return closer && !(opener && opener < closer) && !(call && call < closer);
}

static bool read_parts(Reader *reader, const CallForm *form) {
    Buffer *content = &reader->content;
    while (*reader->at) {
        if (skip_word(&reader->at, THINK_OPENER)) {
            read_reasoning(reader, THINK_CLOSER);
        } else if (skip_word(&reader->at, form->opener)) {
            if (content->size > 0 && content->data[content->size - 1] == '\n')
                buffer_truncate(content, content->size - 1);
            if (!read_call(reader, form))
                return false;
        } else {
            buffer_append(content, reader->at++, 1);
        }
    }
    return true;
}

static bool read_turn(Reader *reader) {
    // Models that write bare calls also learn tagged ones from a prompt.
    const CallForm *form = reader->context.form, *tagged = form->opener ? form : CALL_FORMS;
    const char *start = reader->at;
    skip_spaces(&start);
    if (form->is_mistral && (skip_word(&start, THINK_BRACKET_OPENER) ||
                             (reader->context.in_reasoning && strstr(start, THINK_BRACKET_CLOSER)))) {
        reader->at = start;
        read_reasoning(reader, THINK_BRACKET_CLOSER);
    } else if (skip_word(&start, THINK_OPENER) || reader->context.in_reasoning ||
               (starts_in_reasoning(start, tagged) && (form->opener || !call_find_bare(start)))) {
        reader->at = start;
        read_reasoning(reader, THINK_CLOSER);
    }
    const char *bare = form->opener ? NULL : call_find_bare(reader->at);
    if (!bare)
        return read_parts(reader, tagged);
    reader->at = bare;
    return read_call(reader, form) && !*reader->at;
}

static bool read_addressed(Reader *reader, HarmonyMessage message) {
    json_t *call = call_if_whole(json_stringn(message.recipient, message.recipient_size),
                                 json_loadb(message.body, (size_t)(message.end - message.body), 0, NULL));
    bool ok = message.recipient_size > 0 && call_accept(call, reader->context.tools, reader->calls);
    json_decref(call);
    return ok;
}

// Commentary that calls nothing counts as reasoning, since it is no answer.
static bool read_channels(Reader *reader) {
    for (bool in_reasoning = reader->context.in_reasoning; reader->at < reader->end; in_reasoning = true) {
        HarmonyMessage message = harmony_read(&reader->at, reader->end, in_reasoning);
        Buffer *text = message.is_answer ? &reader->content : &reader->reasoning;
        if (message.recipient && !read_addressed(reader, message))
            return false;
        if (message.recipient)
            continue;
        buffer_append_text(text, text->size > 0 ? "\n" : "");
        buffer_append(text, message.body, (size_t)(message.end - message.body));
    }
    return true;
}

static void describe(const Reader *reader, json_t *message) {
    const char *reasoning = buffer_text(&reader->reasoning), *content = buffer_text(&reader->content);
    if (reasoning[strspn(reasoning, SPACES)])
        json_object_set_new(message, reader->context.form->has_channels ? "thinking" : "reasoning_content",
                            trimmed_string(reasoning, reasoning + reader->reasoning.size));
    if (json_array_size(reader->calls) > 0)
        json_object_set(message, "tool_calls", reader->calls);
    json_object_set_new(message, "content",
                        reader->context.form->trims_content
                            ? trimmed_string(content, content + reader->content.size)
                            : json_string(content));
}

json_t *turn_parse(const char *text, TurnContext context, bool *is_malformed) {
    Reader reader = {context, text, text + strlen(text), .calls = json_array()};
    json_t *message = json_pack("{ss}", "role", "assistant");
    *is_malformed = !(context.form->has_channels ? read_channels : read_turn)(&reader);
    if (*is_malformed)
        json_object_set_new(message, "content", json_string(text));
    else
        describe(&reader, message);
    REQUIRE(json_object_get(message, "content"));
    json_decref(reader.calls);
    buffer_free(&reader.content);
    buffer_free(&reader.reasoning);
    return message;
}
