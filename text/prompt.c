#include "text/prompt.h"

#include "text/conversation.h"
#include "text/data/row.h"
#include "text/tokenizer/fields.h"
#include "text/tokenizer/parts.h"

#include <string.h>

typedef struct {
    const PromptFormat *format;
    const Tokenizer *tokenizer;
    const ChatTemplate *chat_template;
    Error *error;
} Builder;

static bool has_role(const json_t *message, const char *role) {
    return field_equals(message, "role", role);
}

static bool add_message(json_t *messages, size_t index, const char *role, const char *content, Error *error) {
    json_t *message = json_pack("{ssss}", "role", role, "content", content);
    if (!message)
        return error_set(error, "the %s message is not valid UTF-8", role);
    REQUIRE(json_array_insert_new(messages, index, message) == 0);
    return true;
}

static bool check_messages(const json_t *messages, const char *key, bool may_be_empty, Error *error) {
    bool empty = true;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i), *content = json_object_get(message, "content");
        if (!json_is_string(json_object_get(message, "role")))
            return error_set(error, "message %zu of \"%s\" has no \"role\"", i + 1, key);
        if (!content && !json_object_get(message, "tool_calls"))
            return error_set(error, "message %zu of \"%s\" has no \"content\"", i + 1, key);
        empty = empty && !json_string_length(content) && !json_array_size(content);
    }
    return !empty || (may_be_empty && json_array_size(messages)) || error_set(error, "\"%s\" is empty", key);
}

// Where one column holds the whole conversation, its last message is the completion.
static bool shares_column(const PromptFormat *format) {
    return format->completion_key && !format->template &&
           strcmp(format->completion_key, format->prompt_key) == 0;
}

static bool read_messages(Prompt *prompt, const json_t *list, const PromptFormat *format, Error *error) {
    prompt->messages = json_copy((json_t *)list);
    if (shares_column(format))
        json_array_remove(prompt->messages, json_array_size(list) - 1);
    return check_messages(prompt->messages, format->prompt_key, format->may_be_empty, error);
}

static bool read_text(const json_t *row, const PromptFormat *format, Buffer *text, Error *error) {
    const json_t *value = format->template ? NULL : row_field(row, format->prompt_key, NULL);
    if (value && !json_is_string(value) && !json_is_null(value))
        return error_set(error, "\"%s\" is neither text nor a list of messages", format->prompt_key);
    if (value && shares_column(format))
        return error_set(error, "\"%s\" holds both prompt and completion, so it must be a list of messages",
                         format->prompt_key);
    if (format->may_be_empty && !format->template && !json_is_string(value))
        return true;
    if (!(format->template ? row_fill_template(row, format->template, text, error)
                           : row_append_field(row, format->prompt_key, text, error)))
        return false;
    return text->size > 0 || format->may_be_empty || error_set(error, "the prompt is empty");
}

// Sets the prompt's `messages` if it is a conversation, and otherwise its `text`.
static bool read_prompt(Prompt *prompt, const PromptFormat *format, Error *error) {
    const json_t *value = format->template ? NULL : row_field(prompt->row, format->prompt_key, NULL);
    if (json_is_array(value))
        return read_messages(prompt, value, format, error);
    Buffer text = {0};
    bool ok = read_text(prompt->row, format, &text, error);
    if (ok && (format->chat || format->system || json_array_size(format->tools))) {
        prompt->messages = json_array();
        ok = add_message(prompt->messages, 0, "user", buffer_text(&text), error);
    } else if (ok) {
        prompt->text = buffer_take(&text);
    }
    buffer_free(&text);
    return ok;
}

static bool add_system_message(json_t *messages, const char *system, Error *error) {
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (has_role(json_array_get(messages, i), "system"))
            return true;
    return !system || add_message(messages, 0, "system", system, error);
}

static bool choose_tools(Prompt *prompt, const PromptFormat *format, Error *error) {
    const json_t *tools =
        json_array_size(format->tools) ? format->tools : json_object_get(prompt->row, "tools");
    if (!tools || json_is_null(tools) || (json_is_string(tools) && json_string_length(tools) == 0))
        return true;
    // Tables keep schemas as JSON text, since no column type fits them all.
    prompt->tools =
        json_is_string(tools) ? json_loads(json_string_value(tools), 0, NULL) : json_incref((json_t *)tools);
    return json_is_array(prompt->tools) || error_set(error, "\"tools\" is not a list");
}

// TRL's SFTTrainer gives the template a row's own variables.
static bool choose_variables(Prompt *prompt, const PromptFormat *format, Error *error) {
    static const char KEY[] = PROMPT_VARIABLES_KEY;
    json_t *own = format->completion_key ? field_value(prompt->row, KEY) : NULL;
    if (own && !json_is_object(own))
        return error_set(error, "\"%s\" is not an object", KEY);
    if (!own) {
        prompt->variables = json_incref((json_t *)format->template_variables);
        return true;
    }
    prompt->variables = json_copy(own);
    json_object_update_missing(prompt->variables, (json_t *)format->template_variables);
    return conversation_check_variables(prompt->variables, error) || error_wrap(error, "\"%s\"", KEY);
}

// `whole` is the conversation with its completion, or NULL for the prompt alone.
static bool render(const Builder *builder, const Prompt *prompt, const json_t *whole, Buffer *text) {
    const ChatTemplate *chat = builder->chat_template;
    Error *error = builder->error;
    if (!chat)
        return error_set(error, "the prompt is a conversation, but the model has no chat template");
    buffer_truncate(text, 0);
    if (!(whole ? chat_template_render(chat, whole, prompt->tools, false, prompt->variables, text, error)
                : conversation_render_prompt(chat, prompt->messages, prompt->tools, prompt->variables, text,
                                             error)))
        return false;
    return strlen(buffer_text(text)) == text->size || error_set(error, "the prompt holds a NUL character");
}

static bool encode(const Builder *builder, const Prompt *prompt, const Buffer *text, TokenList *ids) {
    // A chat template writes BOS itself, where the model wants one.
    return tokenizer_encode(builder->tokenizer, buffer_text(text), text->size, !prompt->messages, ids,
                            builder->error);
}

static bool append_reply(const Builder *builder, const json_t *row, json_t *messages) {
    const char *key = builder->format->completion_key;
    json_t *value = row_field(row, key, NULL);
    if (json_is_array(value) && shares_column(builder->format))
        return json_array_append(messages, json_array_get(value, json_array_size(value) - 1)) == 0;
    if (json_is_array(value))
        return check_messages(value, key, true, builder->error) && json_array_extend(messages, value) == 0;
    Buffer reply = {0};
    bool ok =
        row_append_field(row, key, &reply, builder->error) &&
        add_message(messages, json_array_size(messages), "assistant", buffer_text(&reply), builder->error);
    buffer_free(&reply);
    return ok;
}

// `text` comes with the prompt, and leaves with the completion after it.
static bool write_completion(const Builder *builder, const Prompt *prompt, Buffer *text) {
    const char *key = builder->format->completion_key;
    if (!prompt->messages) {
        if (json_is_array(row_field(prompt->row, key, NULL)))
            return error_set(builder->error, "\"%s\" is a list of messages, but the prompt is plain text",
                             key);
        return row_append_field(prompt->row, key, text, builder->error);
    }
    json_t *replies = json_array();
    bool ok = append_reply(builder, prompt->row, replies) &&
              (has_role(json_array_get(replies, json_array_size(replies) - 1), "assistant") ||
               error_set(builder->error, "the last message of \"%s\" is not the assistant's", key));
    json_t *whole = conversation_with_replies(prompt->messages, replies, prompt->variables);
    ok = ok && render(builder, prompt, whole, text);
    json_decref(whole);
    json_decref(replies);
    return ok;
}

// The completion starts where `whole` parts from the prompt's ids, and the prompt's text then ends there too.
static void split_completion(const Tokenizer *tokenizer, Prompt *prompt, const TokenList *whole) {
    size_t start = 0;
    while (start < prompt->ids.count && start < whole->count &&
           prompt->ids.items[start] == whole->items[start])
        start++;
    for (size_t i = start; i < whole->count; i++)
        PUSH(&prompt->completion_ids, whole->items[i]);
    if (start == prompt->ids.count)
        return;
    prompt->ids.count = start;
    size_t first = prompt->messages ? 0 : tokenizer->before.count; // a plain text is shown without its BOS
    Buffer text = {0};
    tokenizer_decode(tokenizer, prompt->ids.items + first, start - first, false, &text);
    free(prompt->text);
    prompt->text = buffer_take(&text);
}

// A template may write white space after the token that ends a turn.
static bool has_end_token(const Builder *builder, const Prompt *prompt) {
    const Tokenizer *tokenizer = builder->tokenizer;
    const TokenList *ids = &prompt->completion_ids;
    size_t count =
        prompt->messages ? tokenizer_count_before_spaces(tokenizer, ids->items, ids->count) : ids->count;
    if (count == 0)
        return false;
    int32_t last = ids->items[count - 1];
    return last == tokenizer_eos(tokenizer) ||
           (prompt->messages && tokenizer_is_added(tokenizer, last) &&
            (tokenizer_is_special(tokenizer, last) ||
             last == conversation_turn_end(builder->chat_template, tokenizer, prompt->tools != NULL)));
}

static bool add_completion(const Builder *builder, Prompt *prompt, Buffer *text) {
    TokenList whole = {0};
    bool ok = write_completion(builder, prompt, text) && encode(builder, prompt, text, &whole);
    if (ok)
        split_completion(builder->tokenizer, prompt, &whole);
    free(whole.items);
    if (!ok || has_end_token(builder, prompt))
        return ok;
    int32_t end_token = tokenizer_eos(builder->tokenizer);
    PUSH(&prompt->completion_ids, end_token);
    return end_token >= 0 ||
           error_set(builder->error, "the tokenizer has no eos_token to end a completion with");
}

static bool add_answer(Prompt *prompt, const PromptFormat *format, Error *error) {
    const char *key = format->answer_key;
    if (strcmp(key, "answer") == 0 && !row_field(prompt->row, key, NULL) &&
        row_field(prompt->row, ROW_GROUND_TRUTH_KEY, NULL))
        key = ROW_GROUND_TRUTH_KEY;
    if (format->answer_is_optional && !row_field(prompt->row, key, NULL))
        return true;
    Buffer answer = {0};
    bool ok = row_append_field(prompt->row, key, &answer, error);
    // A table has no other way to lack a value, and no completion could earn the reward by merit.
    if (ok && !format->answer_is_optional && strspn(buffer_text(&answer), " \t\r\n") == answer.size)
        ok = error_set(error, "\"%s\" is empty", key);
    prompt->answer = ok ? buffer_take(&answer) : NULL;
    buffer_free(&answer);
    return ok || format->answer_is_optional;
}

// `messages` is NULL for the row's own prompt.
bool prompt_gather(Prompt *out, const json_t *row, const PromptFormat *format, Error *error) {
    const char *source = json_string_value(json_object_get(row, ROW_SOURCE_KEY));
    if (!source || !*source)
        source = format->source ? format->source : "";
    *out = (Prompt){.row = json_incref((json_t *)row), .source = string_clone(source)};
    bool ok =
        (conversation_check_variables(format->template_variables, error) ||
         error_wrap(error, "data.template_variables")) &&
        read_prompt(out, format, error) &&
        (!out->messages || (add_system_message(out->messages, format->system, error) &&
                            choose_tools(out, format, error) && choose_variables(out, format, error))) &&
        (!row || !format->answer_key || add_answer(out, format, error));
    if (!ok)
        prompt_free(out);
    return ok;
}

// Adds what needs the model.
static bool finish(const Builder *builder, Prompt *prompt) {
    const PromptFormat *format = builder->format;
    Buffer text = {0};
    bool ok = true;
    if (prompt->messages) {
        ok = render(builder, prompt, NULL, &text);
        prompt->text = string_clone(buffer_text(&text));
    } else {
        buffer_append_text(&text, prompt->text);
    }
    bool is_absent = format->may_be_empty && !prompt->messages && text.size == 0;
    ok = ok && encode(builder, prompt, &text, &prompt->ids) &&
         (!prompt->row || !format->completion_key || add_completion(builder, prompt, &text)) &&
         (prompt->ids.count > 0 || is_absent || error_set(builder->error, "the prompt has no tokens"));
    buffer_free(&text);
    if (!ok)
        prompt_free(prompt);
    return ok;
}

bool prompt_build(Prompt *out, const json_t *row, const PromptFormat *format, const Tokenizer *tokenizer,
                  const ChatTemplate *chat_template, Error *error) {
    return prompt_gather(out, row, format, error) &&
           finish(&(Builder){format, tokenizer, chat_template, error}, out);
}

void prompt_free(Prompt *prompt) {
    free(prompt->text);
    free(prompt->ids.items);
    free(prompt->answer);
    json_decref(prompt->row);
    json_decref(prompt->messages);
    json_decref(prompt->tools);
    json_decref(prompt->variables);
    free(prompt->source);
    free(prompt->completion_ids.items);
    *prompt = (Prompt){0};
}
