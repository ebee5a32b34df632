#include "text/dialogue/detection.h"

#include "text/conversation.h"
#include "text/dialogue/scanning.h"
#include "text/dialogue/turn.h"

static const char ARGUMENT[] = "BatonArgument";

static json_t *trial_call(void) {
    return call_create(CONVERSATION_TRIAL_TOOL, json_pack("{ss}", "text", ARGUMENT));
}

// Empty if the template fails. Takes over `content` and `call`.
static Buffer render_call(const DialogueFormat *format, const Prompt *prompt, json_t *content, json_t *call) {
    json_t *messages = json_copy(prompt->messages);
    json_array_append_new(
        messages, json_pack("{ss so s[o]}", "role", "assistant", "content", content, "tool_calls", call));
    Buffer text = {0};
    Error ignored;
    chat_template_render(format->chat, messages, prompt->tools, false, format->variables, &text, &ignored);
    json_decref(messages);
    return text;
}

// A model stops at the end token, so the text of its turn ends before that.
static void drop_end_token(const Tokenizer *tokenizer, Buffer *text) {
    int32_t last = conversation_closing_token(tokenizer, strstr(text->data, ARGUMENT));
    while (strchr(SPACES, text->data[text->size - 1]))
        buffer_truncate(text, text->size - 1);
    size_t size = 0;
    const char *bytes = tokenizer_bytes(tokenizer, last, &size);
    if (size <= text->size && memcmp(text->data + text->size - size, bytes, size) == 0)
        buffer_truncate(text, text->size - size);
}

static bool reads_back(const CallForm *form, const char *turn) {
    bool is_malformed;
    json_t *message = turn_parse(turn, (TurnContext){form}, &is_malformed);
    json_t *calls = json_object_get(message, "tool_calls"), *expected = json_pack("[o]", trial_call());
    json_object_del(json_array_get(calls, 0), "id");
    bool same = json_equal(calls, expected);
    json_decref(expected);
    json_decref(message);
    return same;
}

// Where the rendering parts from the prompt, but not within a tag: <think> and <tool_call> start alike.
static size_t turn_start(const char *prompt, const char *rendering) {
    size_t start = 0;
    for (size_t at = 0; prompt[at] == rendering[at] && prompt[at]; at++)
        if (strchr(">]" SPACES, prompt[at]) || !prompt[at + 1])
            start = at + 1;
    return start;
}

static const CallForm *form_of(const Tokenizer *tokenizer, const char *turn) {
    Buffer open = {0};
    buffer_append_text(&open, turn);
    drop_end_token(tokenizer, &open);
    const CallForm *found = NULL;
    for (const CallForm *form = CALL_FORMS; !found && form < CALL_FORMS + CALL_FORM_COUNT; form++)
        if (reads_back(form, form->opener ? turn : open.data))
            found = form;
    buffer_free(&open);
    return found;
}

static bool refuse(const char *turn, Error *error) {
    json_t *text = json_string(turn);
    char *shown = json_dumps(text, JSON_ENCODE_ANY);
    error_format(error, "the chat template writes calls in a form that Baton cannot read: %s", shown);
    free(shown);
    json_decref(text);
    return false;
}

bool detect_call_form(DialogueFormat *format, const Prompt *prompt, const char *prompt_text, Error *error) {
    // Some templates expect the arguments as JSON text, some write calls only in place of content, and some
    // insist on an id.
    Buffer renderings[] = {
        render_call(format, prompt, json_string(""), trial_call()),
        render_call(format, prompt, json_string(""),
                    call_create(CONVERSATION_TRIAL_TOOL, json_sprintf("{\"text\": \"%s\"}", ARGUMENT))),
        format->shows_tools ? render_call(format, prompt, json_null(), trial_call()) : (Buffer){0},
        render_call(format, prompt, json_string(""), call_with_trial_id(trial_call())),
    };
    const CallForm *found = NULL;
    const char *written = NULL;
    for (size_t i = 0; !found && i < LENGTH(renderings); i++) {
        const char *text = buffer_text(&renderings[i]), *turn = text + turn_start(prompt_text, text);
        if (!strstr(turn, ARGUMENT))
            continue;
        written = written ? written : turn;
        found = form_of(format->tokenizer, turn);
        format->needs_call_ids = found && i == LENGTH(renderings) - 1;
    }
    format->form = found ? found : CALL_FORMS;
    bool ok = found || !written || refuse(written, error);
    for (size_t i = 0; i < LENGTH(renderings); i++)
        buffer_free(&renderings[i]);
    return ok;
}
