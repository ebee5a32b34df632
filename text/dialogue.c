#include "text/dialogue.h"

#include "text/conversation.h"
#include "text/dialogue/detection.h"
#include "text/dialogue/quoting.h"
#include "text/dialogue/turn.h"
#include "text/tokenizer/fields.h"

#include <ctype.h>

// A template may rewrite a turn once another follows, as Qwen3's drops the reasoning. So the rendering with
// the replies need not start with the one without. They are compared from this word on, which stands in for
// all that the model wrote.
static const char ANCHOR[] = "BatonAnchor";

json_t *dialogue_reply(const char *name, const char *content) {
    json_t *message = json_pack("{ss ss ss}", "role", "tool", "name", name, "content", content);
    REQUIRE(message);
    return message;
}

// It has one call, since some templates refuse more, under its true name, which some repeat in the reply.
// Mistral's older ones refuse content beside it.
static json_t *stand_in_turn(const DialogueFormat *format, const char *name) {
    json_t *call = call_create(name, json_pack("{ss}", "text", ANCHOR));
    return json_pack("{ss ss s[o]}", "role", "assistant", "content", format->form->is_mistral ? "" : ANCHOR,
                     "tool_calls", format->needs_call_ids ? call_with_trial_id(call) : call);
}

// `call` may be NULL.
static json_t *reply_to(const DialogueFormat *format, const json_t *call, const char *name,
                        const char *content) {
    json_t *reply = dialogue_reply(name, content);
    if (format->needs_call_ids)
        json_object_set_new(reply, "tool_call_id", json_string(call_id(call)));
    return reply;
}

static bool is_reply(const json_t *message) {
    return field_equals(message, "role", "tool");
}

// The conversation up to messages[end], in outline: earlier turns may change how the next one opens, but
// their words do not.
static json_t *outline_of(const DialogueFormat *format, const Prompt *prompt, const json_t *messages,
                          size_t end) {
    json_t *outline = json_copy(prompt->messages);
    if (conversation_has_prefill(outline, format->variables)) // it is part of the first turn
        json_array_remove(outline, json_array_size(outline) - 1);
    for (size_t i = 0; i < end; i++) {
        const json_t *message = json_array_get(messages, i);
        json_array_append_new(
            outline, is_reply(message)
                         ? reply_to(format, NULL, field_text(message, "name"), "")
                         : stand_in_turn(format, field_text(json_array_get(messages, i + 1), "name")));
    }
    return outline;
}

static bool render(const DialogueFormat *format, const Prompt *prompt, const json_t *messages,
                   bool opens_turn, Buffer *out, Error *error) {
    return chat_template_render(format->chat, messages, prompt->tools, opens_turn, format->variables, out,
                                error);
}

// What `after` has beyond the end of the last turn of `before`, or NULL. A model stops at its end token, so
// the white space after that is still to come.
static const char *beyond(const char *before, const char *after) {
    const char *closing = NULL;
    for (const char *at = before; (at = strstr(at, ANCHOR)); at = closing, after += strlen(ANCHOR)) {
        closing = at + strlen(ANCHOR);
        if (!(after = strstr(after, ANCHOR)))
            return NULL;
    }
    size_t size = closing ? strlen(closing) : 0;
    while (size > 0 && isspace((unsigned char)closing[size - 1]))
        size--;
    return closing && strncmp(closing, after, size) == 0 ? after + size : NULL;
}

typedef struct {
    Buffer before, after; // the replies
    const char *joint;    // within `after`
    int32_t quoted;
} Renderings;

static bool render_joint(const DialogueFormat *format, const Prompt *prompt, const json_t *messages,
                         Renderings *out, Error *error) {
    size_t count = json_array_size(messages), first_reply = count;
    while (first_reply > 0 && is_reply(json_array_get(messages, first_reply - 1)))
        first_reply--;
    REQUIRE(first_reply > 0 && first_reply < count);
    const json_t *calls = json_object_get(json_array_get(messages, first_reply - 1), "tool_calls");
    json_t *outline = outline_of(format, prompt, messages, first_reply);
    bool ok = render(format, prompt, outline, false, &out->before, error);
    for (size_t i = first_reply; i < count; i++) {
        const json_t *reply = json_array_get(messages, i);
        Buffer name = {0}, content = {0};
        out->quoted += quote_text(format->tokenizer, field_text(reply, "content"), &content);
        quote_text(format->tokenizer, field_text(reply, "name"), &name);
        json_array_append_new(outline, reply_to(format, json_array_get(calls, i - first_reply),
                                                buffer_text(&name), buffer_text(&content)));
        buffer_free(&name);
        buffer_free(&content);
    }
    ok = ok && render(format, prompt, outline, true, &out->after, error);
    json_decref(outline);
    out->joint = ok ? beyond(buffer_text(&out->before), buffer_text(&out->after)) : NULL;
    return ok &&
           (out->joint || error_set(error, "the chat template does not put a tool's reply after the call"));
}

static void renderings_free(Renderings *renderings) {
    buffer_free(&renderings->before);
    buffer_free(&renderings->after);
}

bool dialogue_join(const DialogueFormat *format, const Prompt *prompt, const json_t *messages,
                   int32_t last_token, bool is_closed, GivenTokens *out, Error *error) {
    Renderings renderings = {0};
    TokenList ids = {0};
    bool ok = render_joint(format, prompt, messages, &renderings, error);
    int32_t previous = conversation_closing_token(format->tokenizer, buffer_text(&renderings.before));
    ok = ok && quoted_encode(format->tokenizer, &previous, renderings.joint, &ids, error);
    *out = (GivenTokens){.quoted = renderings.quoted};
    if (ok && !is_closed && format->turn_closer >= 0 && last_token != format->turn_closer)
        PUSH(&out->ids, format->turn_closer);
    // Some models end a turn with the token that opens the next.
    for (size_t i = is_closed && ids.count > 0 && ids.items[0] == last_token; i < ids.count; i++)
        PUSH(&out->ids, ids.items[i]);
    free(ids.items);
    renderings_free(&renderings);
    return ok;
}

// GLM's turn ends with the call itself, whose tag is no end token.
static int32_t turn_closer(const DialogueFormat *format, const char *rendering) {
    int32_t last = conversation_closing_token(format->tokenizer, strstr(rendering, ANCHOR));
    bool ends_turns = tokenizer_is_special(format->tokenizer, last) ||
                      last == conversation_turn_end(format->chat, format->tokenizer, true);
    return ends_turns ? last : -1;
}

static bool try_reply(DialogueFormat *format, const Prompt *prompt, Error *error) {
    static const char REPLY[] = "31415926";
    json_t *messages = json_pack("[oo]", stand_in_turn(format, CONVERSATION_TRIAL_TOOL),
                                 dialogue_reply(CONVERSATION_TRIAL_TOOL, REPLY));
    Renderings tried = {0};
    bool ok =
        render_joint(format, prompt, messages, &tried, error) &&
        (strstr(tried.joint, REPLY) || error_set(error, "the chat template leaves out the replies of tools"));
    if (ok)
        format->turn_closer = turn_closer(format, tried.before.data);
    renderings_free(&tried);
    json_decref(messages);
    return ok;
}

bool dialogue_format_open(DialogueFormat *format, const Tokenizer *tokenizer, const ChatTemplate *chat,
                          const json_t *variables, Error *error) {
    *format = (DialogueFormat){tokenizer, chat, variables};
    if (!chat)
        return error_set(error, "tools need a chat template, and the model has none");
    Prompt prompt = {.messages = json_pack("[{ss ss}]", "role", "user", "content", "?"),
                     .tools = conversation_trial_tools()};
    Buffer text = {0};
    bool ok = render(format, &prompt, prompt.messages, true, &text, error);
    format->shows_tools = strstr(buffer_text(&text), CONVERSATION_TRIAL_TOOL) != NULL;
    ok = ok && detect_call_form(format, &prompt, buffer_text(&text), error) &&
         try_reply(format, &prompt, error);
    buffer_free(&text);
    prompt_free(&prompt);
    return ok;
}

// The generation prompt may open the reasoning.
static bool ends_with_opener(const Tokenizer *tokenizer, const int32_t *ids, size_t count) {
    size_t end = tokenizer_count_before_spaces(tokenizer, ids, count), most = strlen(THINK_OPENER);
    size_t start = end > most ? end - most : 0;
    Buffer tail = {0};
    tokenizer_decode(tokenizer, ids + start, end - start, false, &tail);
    while (tail.size > 0 && isspace((unsigned char)tail.data[tail.size - 1]))
        buffer_truncate(&tail, tail.size - 1);
    bool opens = tail.size >= most && strcmp(tail.data + tail.size - most, THINK_OPENER) == 0;
    buffer_free(&tail);
    return opens;
}

// So may a reply that the prompt has begun.
static bool has_open_prefill(const DialogueFormat *format, const json_t *messages) {
    if (!conversation_has_prefill(messages, format->variables))
        return false;
    if (strcmp(conversation_continued_key(format->variables), "content") != 0)
        return true;
    const char *opener =
        strstr(field_text(json_array_get(messages, json_array_size(messages) - 1), "content"), THINK_OPENER);
    return opener && !strstr(opener, THINK_CLOSER);
}

json_t *dialogue_read_turn(const DialogueFormat *format, const Prompt *prompt, SampledTurn turn,
                           bool *is_malformed) {
    Buffer decoded = {0}, text = {0};
    // The tags may be special tokens.
    tokenizer_decode(format->tokenizer, turn.ids + turn.start, turn.end - turn.start, false, &decoded);
    text_append_bounded(&text, buffer_text(&decoded), decoded.size, SIZE_MAX);
    bool in_reasoning = ends_with_opener(format->tokenizer, turn.ids, turn.start) ||
                        (turn.is_first && has_open_prefill(format, prompt->messages));
    json_t *message = turn_parse(buffer_text(&text), (TurnContext){format->form, prompt->tools, in_reasoning},
                                 is_malformed);
    buffer_free(&decoded);
    buffer_free(&text);
    return message;
}

json_t *dialogue_observed_messages(const json_t *messages, const char *observation) {
    json_t *observed = json_deep_copy(messages);
    json_t *last = json_array_get(observed, json_array_size(observed) - 1);
    json_t *content = json_object_get(last, "content");
    if (json_is_array(content))
        json_array_append_new(content, json_pack("{ss ss}", "type", "text", "text", observation));
    else
        json_object_set_new(last, "content", json_sprintf("%s%s", field_text(last, "content"), observation));
    return observed;
}

bool dialogue_observe(const DialogueFormat *format, const Prompt *prompt, const char *observation,
                      GivenTokens *out, Error *error) {
    Buffer quoted = {0}, text = {0};
    *out = (GivenTokens){.quoted = quote_text(format->tokenizer, observation, &quoted)};
    json_t *messages = dialogue_observed_messages(prompt->messages, buffer_text(&quoted));
    bool ok =
        conversation_render_prompt(format->chat, messages, prompt->tools, format->variables, &text, error) &&
        quoted_encode(format->tokenizer, NULL, buffer_text(&text), &out->ids, error) &&
        (out->ids.count > 0 || error_set(error, "the prompt has no tokens"));
    json_decref(messages);
    buffer_free(&quoted);
    buffer_free(&text);
    return ok;
}
