#include "text/conversation.h"

#include "text/tokenizer/fields.h"
#include "text/tokenizer/unicode.h"

static const char CONTINUE[] = "continue_final_message";
// transformers appends the same to the last message, and cuts the rendering there.
#define CUT_WORD "CONTINUE_FINAL_MESSAGE_TAG"

static const char NO_PADDING[] = "prompts are never padded or cut; see data.max_prompt_tokens";
static const char NO_OUTPUT[] = "Baton tokenizes prompts itself";
static const char NO_MESSAGES[] = "the messages come from the data";

static const struct {
    const char *name, *reason;
} REFUSED[] = {
    {"chat_template", "save the template as chat_template.jinja in the model's folder"},
    {"tools", "tools come from env.tools, or from a row's `tools`"},
    {"conversation", NO_MESSAGES},
    {"messages", NO_MESSAGES},
    {"padding", NO_PADDING},
    {"truncation", NO_PADDING},
    {"max_length", NO_PADDING},
    {"tokenize", NO_OUTPUT},
    {"tokenizer_kwargs", NO_OUTPUT},
    {"return_tensors", NO_OUTPUT},
    {"return_dict", NO_OUTPUT},
    {"return_assistant_tokens_mask", NO_OUTPUT},
};

bool conversation_check_variables(const json_t *variables, Error *error) {
    for (size_t i = 0; i < LENGTH(REFUSED); i++) {
        const json_t *value = field_value(variables, REFUSED[i].name);
        if (value && !json_is_false(value))
            return error_set(error, "`%s` cannot be set: %s", REFUSED[i].name, REFUSED[i].reason);
    }
    const json_t *continues = field_value(variables, CONTINUE);
    if (continues && !json_is_boolean(continues) && !json_string_length(continues))
        return error_set(error, "`%s` must be true, false or the key of a message's text", CONTINUE);
    const json_t *opens = field_value(variables, "add_generation_prompt");
    return !opens || opens == json_boolean(!conversation_continued_key(variables)) ||
           error_set(error, "`add_generation_prompt` is false with `%s`, and true without it", CONTINUE);
}

const char *conversation_continued_key(const json_t *variables) {
    const json_t *value = json_object_get(variables, CONTINUE);
    return json_is_true(value) ? "content" : json_string_value(value);
}

static json_t *last_of(const json_t *list) {
    return json_array_get(list, json_array_size(list) - 1);
}

// Where `message[key]` is a list of parts, the last text among them is meant. NULL if there is no text.
static json_t *text_holder(json_t *message, const char **key) {
    json_t *value = json_object_get(message, *key);
    for (size_t i = json_array_size(value); i > 0; i--) {
        if (json_is_string(json_object_get(json_array_get(value, i - 1), "text"))) {
            *key = "text";
            return json_array_get(value, i - 1);
        }
    }
    return json_is_string(value) ? message : NULL;
}

static void append_text(json_t *holder, const char *key, const char *more, size_t size) {
    Buffer text = {0};
    buffer_append_text(&text, field_text(holder, key));
    buffer_append(&text, more, size);
    json_object_set_new(holder, key, json_stringn(buffer_text(&text), text.size));
    buffer_free(&text);
}

static size_t size_before_spaces(const char *text, size_t size) {
    for (size_t start = size; start > 0 && unicode_is_space(utf8_previous(text, &start));)
        size = start;
    return size;
}

static bool holds_trimmed(const char *text, const char *part) {
    size_t end = size_before_spaces(part, strlen(part)), start = 0;
    for (size_t next = 0; next < end && unicode_is_space(utf8_next(part, end, &next));)
        start = next;
    return memmem(text, strlen(text), part + start, end - start) != NULL;
}

static bool append_until_cut(Buffer *out, const char *text, const char *prefill, Error *error) {
    const char *cut = NULL;
    for (const char *at = text; (at = strstr(at, CUT_WORD)); at++)
        cut = at;
    if (!cut || !holds_trimmed(text, prefill))
        return error_set(error, "`%s` is set, but the chat template does not write the last message's text",
                         CONTINUE);
    // A template that trimmed the space after the word would have trimmed the message too.
    size_t size = (size_t)(cut - text);
    buffer_append(out, text, cut[strlen(CUT_WORD)] == ' ' ? size : size_before_spaces(text, size));
    return true;
}

bool conversation_render_prompt(const ChatTemplate *chat, const json_t *messages, const json_t *tools,
                                const json_t *variables, Buffer *out, Error *error) {
    const char *key = conversation_continued_key(variables);
    if (!key)
        return chat_template_render(chat, messages, tools, true, variables, out, error);
    json_t *marked = json_deep_copy(messages), *holder = text_holder(last_of(marked), &key);
    char *prefill = string_clone(field_text(holder, key));
    Buffer text = {0};
    append_text(holder, key, CUT_WORD " ", strlen(CUT_WORD " "));
    bool ok =
        (holder ||
         error_set(error, "`%s` is set, but the last message has no text in \"%s\"", CONTINUE, key)) &&
        chat_template_render(chat, marked, tools, false, variables, &text, error) &&
        (strlen(buffer_text(&text)) == text.size || error_set(error, "the prompt holds a NUL character")) &&
        append_until_cut(out, buffer_text(&text), prefill, error);
    buffer_free(&text);
    free(prefill);
    json_decref(marked);
    return ok;
}

bool conversation_has_prefill(const json_t *messages, const json_t *variables) {
    return conversation_continued_key(variables) && field_equals(last_of(messages), "role", "assistant");
}

static void complete_prefill(json_t *prefill, json_t *reply) {
    for (void *at = json_object_iter(reply); at; at = json_object_iter_next(reply, at)) {
        const char *key = json_object_iter_key(at), *text_key = key;
        json_t *value = json_object_iter_value(at), *holder = text_holder(prefill, &text_key);
        if (holder && json_is_string(value) && strcmp(key, "role") != 0)
            append_text(holder, text_key, json_string_value(value), json_string_length(value));
        else if (holder && json_is_array(value) && holder != prefill)
            json_array_extend(json_object_get(prefill, key), value);
        else if (!json_is_null(value))
            json_object_set(prefill, key, value);
    }
}

json_t *conversation_with_replies(const json_t *messages, const json_t *replies, const json_t *variables) {
    json_t *all = json_deep_copy(messages);
    bool completes = conversation_has_prefill(messages, variables) &&
                     field_equals(json_array_get(replies, 0), "role", "assistant");
    if (completes)
        complete_prefill(last_of(all), json_array_get(replies, 0));
    for (size_t i = completes; i < json_array_size(replies); i++)
        json_array_append(all, json_array_get(replies, i));
    return all;
}

int32_t conversation_closing_token(const Tokenizer *tokenizer, const char *text) {
    return tokenizer_added_at_end(tokenizer, text, size_before_spaces(text, strlen(text)));
}

json_t *conversation_trial_tools(void) {
    json_t *parameters = json_pack("{ss s{s{ss ss}} s[s]}", "type", "object", "properties", "text", "type",
                                   "string", "description", "A text.", "required", "text");
    return json_pack("[{ss s{ss ss so}}]", "type", "function", "function", "name", CONVERSATION_TRIAL_TOOL,
                     "description", "A tool.", "parameters", parameters);
}

// A tokenizer may also add an ordinary word, at which no sample must stop.
static bool is_markup(const Tokenizer *tokenizer, int32_t id) {
    size_t size;
    const char *bytes = tokenizer_bytes(tokenizer, id, &size);
    return tokenizer_is_special(tokenizer, id) || memchr(bytes, '<', size) || memchr(bytes, '[', size);
}

// Some templates open the next turn unasked, and so end with <think> or a role's name. A sample must not stop
// there: the token that ends the answer then comes straight after it.
static int32_t end_of_answer(const Tokenizer *tokenizer, const char *before, const char *after) {
    int32_t end = conversation_closing_token(tokenizer, after);
    if (end >= 0 && end == conversation_closing_token(tokenizer, before)) {
        after += strspn(after, " \n");
        end = tokenizer_added_at_start(tokenizer, after, strlen(after));
    }
    return is_markup(tokenizer, end) ? end : -1;
}

static const char ANSWER[] = "BatonAnswer";

// Takes over `messages`, which end with the user's. -1 too if the template refuses them.
static int32_t try_turn_end(const ChatTemplate *chat, const Tokenizer *tokenizer, json_t *messages,
                            const json_t *tools) {
    Buffer prompt = {0}, whole = {0};
    Error ignored;
    chat_template_render(chat, messages, tools, true, NULL, &prompt, &ignored);
    json_array_append_new(messages, json_pack("{ss ss}", "role", "assistant", "content", ANSWER));
    chat_template_render(chat, messages, tools, false, NULL, &whole, &ignored);
    const char *answer = strstr(buffer_text(&whole), ANSWER);
    int32_t end = answer ? end_of_answer(tokenizer, buffer_text(&prompt), answer + strlen(ANSWER)) : -1;
    buffer_free(&prompt);
    buffer_free(&whole);
    json_decref(messages);
    return end;
}

int32_t conversation_turn_end(const ChatTemplate *chat, const Tokenizer *tokenizer, bool with_tools) {
    if (!chat)
        return -1;
    json_t *tools = with_tools ? conversation_trial_tools() : NULL;
    json_t *user = json_pack("{ss ss}", "role", "user", "content", "?");
    int32_t end = try_turn_end(chat, tokenizer, json_pack("[O]", user), tools);
    if (end < 0) // it may insist on a system message
        end = try_turn_end(chat, tokenizer, json_pack("[{ss ss} O]", "role", "system", "content", "?", user),
                           tools);
    json_decref(user);
    json_decref(tools);
    return end;
}

int32_t conversation_early_turn_end(const ChatTemplate *chat, const Tokenizer *tokenizer) {
    int32_t last = conversation_turn_end(chat, tokenizer, false), end = -1;
    if (last < 0 || last != tokenizer_eos(tokenizer))
        return -1;
    json_t *messages = json_pack("[{ss ss} {ss ss}]", "role", "user", "content", "?", "role", "assistant",
                                 "content", ANSWER);
    Buffer closed = {0}, open = {0};
    Error ignored;
    chat_template_render(chat, messages, NULL, false, NULL, &closed, &ignored);
    chat_template_render(chat, messages, NULL, true, NULL, &open, &ignored);
    const char *in_closed = strstr(buffer_text(&closed), ANSWER),
               *in_open = strstr(buffer_text(&open), ANSWER);
    size_t size;
    const char *eos = tokenizer_bytes(tokenizer, last, &size);
    if (in_closed && in_open && !memmem(in_open, strlen(in_open), eos, size)) {
        in_closed += strlen(ANSWER);
        end = tokenizer_added_at_start(tokenizer, in_closed, strlen(in_closed));
    }
    buffer_free(&closed);
    buffer_free(&open);
    json_decref(messages);
    return is_markup(tokenizer, end) ? end : -1;
}
