#include "text/prompt.h"

#include "text/dataset.h"

#include <ctype.h>
#include <string.h>

// With the fewest digits that give the number back: 0.1, and not 0.10000000000000001.
static char *real_text(const json_t *value) {
    for (size_t digits = 15;; digits++) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        REQUIRE(text);
        if (digits == 17 || strtod(text, NULL) == json_real_value(value))
            return text;
        free(text);
    }
}

static bool append_field(const json_t *row, const char *key, Buffer *out, Error *error) {
    const json_t *value = row_field(row, key, error);
    if (!value)
        return false;
    if (json_is_null(value))
        return error_set(error, "\"%s\" is null", key);
    if (json_is_string(value)) {
        if (strlen(json_string_value(value)) != json_string_length(value))
            return error_set(error, "\"%s\" holds a NUL character", key);
        buffer_append_text(out, json_string_value(value));
        return true;
    }
    char *text = json_is_real(value) ? real_text(value) : json_dumps(value, JSON_ENCODE_ANY);
    REQUIRE(text);
    buffer_append_text(out, text);
    free(text);
    return true;
}

static bool starts_name(char byte) {
    return isalpha((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

// The length of the name if `text` starts with {name}, or else 0.
static size_t field_name_length(const char *text) {
    if (text[0] != '{' || !starts_name(text[1]))
        return 0;
    size_t end = 2;
    while (starts_name(text[end]) || isdigit((unsigned char)text[end]) || text[end] == '.')
        end++;
    return text[end] == '}' ? end - 1 : 0;
}

// Whether a brace after this text opens an argument in LaTeX, as in \frac{a}{b} and x^{n}. Without
// this, "put it in \boxed{answer}" would give the answer away.
static bool expects_latex_argument(const char *text, size_t size) {
    if (size && strchr("^_}", text[size - 1]))
        return true;
    size_t start = size;
    while (start && isalpha((unsigned char)text[start - 1]))
        start--;
    return start && start < size && text[start - 1] == '\\';
}

static bool fill_template(const char *template, const json_t *row, Buffer *out, Error *error) {
    const char *literal = template; // the text since the last field
    for (const char *at = template; (at = strchr(at, '{')); at++) {
        size_t length = field_name_length(at);
        if (!length || expects_latex_argument(literal, (size_t)(at - literal)))
            continue;
        buffer_append(out, literal, (size_t)(at - literal));
        char *key = string_format("%.*s", (int)length, at + 1);
        bool ok = append_field(row, key, out, error);
        free(key);
        if (!ok)
            return error_wrap(error, "in the prompt template");
        literal = at + length + 2;
    }
    if (literal == template)
        return error_set(error, "the prompt template has no {column} field");
    buffer_append_text(out, literal);
    return true;
}

static bool has_role(const json_t *message, const char *role) {
    const char *text = json_string_value(json_object_get(message, "role"));
    return text && strcmp(text, role) == 0;
}

static bool add_message(json_t *messages, size_t index, const char *role, const char *content, Error *error) {
    json_t *message = json_pack("{ssss}", "role", role, "content", content);
    if (!message)
        return error_set(error, "the %s message is not valid UTF-8", role);
    REQUIRE(json_array_insert_new(messages, index, message) == 0);
    return true;
}

static bool check_messages(const json_t *messages, const char *key, Error *error) {
    bool empty = true;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i), *content = json_object_get(message, "content");
        if (!json_is_string(json_object_get(message, "role")))
            return error_set(error, "message %zu of \"%s\" has no \"role\"", i + 1, key);
        if (!content && !json_object_get(message, "tool_calls"))
            return error_set(error, "message %zu of \"%s\" has no \"content\"", i + 1, key);
        empty = empty && !json_string_length(content) && !json_array_size(content);
    }
    return !empty || error_set(error, "the prompt is empty");
}

// The prompt goes to `messages` if it is a conversation, and otherwise to `text`.
static bool read_prompt(const json_t *row, const PromptFormat *format, Buffer *text, json_t *messages,
                        Error *error) {
    if (format->template) {
        if (!fill_template(format->template, row, text, error))
            return false;
    } else {
        json_t *value = row_field(row, format->prompt_key, error);
        if (json_is_array(value)) {
            REQUIRE(json_array_extend(messages, value) == 0);
            return check_messages(messages, format->prompt_key, error);
        }
        if (value && !json_is_string(value))
            return error_set(error, "\"%s\" is neither text nor a list of messages", format->prompt_key);
        if (!append_field(row, format->prompt_key, text, error))
            return false;
    }
    if (text->size == 0)
        return error_set(error, "the prompt is empty");
    return !(format->chat || format->system) || add_message(messages, 0, "user", text->data, error);
}

// Replaces `text` with the rendered conversation.
static bool render_chat(json_t *messages, const json_t *row, const PromptFormat *format,
                        const ChatTemplate *chat_template, Buffer *text, Error *error) {
    if (!chat_template)
        return error_set(error, "the prompt is a conversation, but the model has no chat template");
    bool has_system = false;
    for (size_t i = 0; i < json_array_size(messages); i++)
        has_system = has_system || has_role(json_array_get(messages, i), "system");
    if (format->system && !has_system && !add_message(messages, 0, "system", format->system, error))
        return false;
    const json_t *tools = json_object_get(row, "tools");
    if (json_is_null(tools))
        tools = NULL;
    if (tools && !json_is_array(tools))
        return error_set(error, "\"tools\" is not a list");
    buffer_truncate(text, 0);
    if (!chat_template_render(chat_template, messages, tools, true, format->template_variables, text, error))
        return false;
    return strlen(buffer_text(text)) == text->size || error_set(error, "the prompt holds a NUL character");
}

bool prompt_build(Prompt *out, const json_t *row, const PromptFormat *format, const Tokenizer *tokenizer,
                  const ChatTemplate *chat_template, Error *error) {
    *out = (Prompt){0};
    Buffer text = {0}, answer = {0};
    json_t *messages = json_array();
    bool ok = read_prompt(row, format, &text, messages, error);
    bool chat = json_array_size(messages) > 0;
    ok = ok && (!chat || render_chat(messages, row, format, chat_template, &text, error));
    // A chat template writes BOS itself, where the model wants one.
    ok = ok && tokenizer_encode(tokenizer, buffer_text(&text), text.size, !chat, &out->ids, error);
    ok = ok && (out->ids.count > 0 || error_set(error, "the prompt has no tokens"));
    ok = ok && (!format->answer_key || append_field(row, format->answer_key, &answer, error));
    json_decref(messages);
    out->text = buffer_take(&text);
    out->answer = format->answer_key ? buffer_take(&answer) : NULL;
    if (!ok)
        prompt_free(out);
    return ok;
}

void prompt_free(Prompt *prompt) {
    free(prompt->text);
    free(prompt->ids.items);
    free(prompt->answer);
    *prompt = (Prompt){0};
}
