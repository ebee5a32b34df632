#include "text/chat.h"

#include "base/files.h"
#include "base/memory.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer/config.h"

#include <errno.h>
#include <string.h>
#include <time.h>

// One of a model's named templates.
typedef struct {
    bool present;
    JinjaTemplate *compiled; // NULL if it has a syntax error
    Error syntax_error;
} Variant;

struct ChatTemplate {
    Variant standard, tool_use;
    char *folder;
    json_t *special_tokens;
    int64_t now;
};

static void variant_compile(Variant *variant, const char *name, const char *source, size_t size) {
    jinja_free(variant->compiled);
    variant->present = true;
    jinja_compile(&variant->compiled, name, source, size, &variant->syntax_error);
}

// A missing file is no error.
static bool variant_read(Variant *variant, const char *folder, const char *name, Error *error) {
    char *path = path_join(folder, name);
    Buffer source = {0};
    bool exists = file_exists(path);
    bool ok = !exists || file_read(path, &source, error);
    if (exists && ok)
        variant_compile(variant, path, buffer_text(&source), source.size);
    buffer_free(&source);
    free(path);
    return ok;
}

static bool add_configured_template(ChatTemplate *chat, const char *file, const char *name,
                                    const json_t *source, Error *error) {
    if (!name || !json_is_string(source))
        return error_set(
            error, "%s/%s: chat_template must be a text, or a list of objects with a name and a template",
            chat->folder, file);
    bool is_standard = strcmp(name, "default") == 0;
    if (!is_standard && strcmp(name, "tool_use") != 0)
        return true;
    char *label = string_format("%s/%s (%s chat_template)", chat->folder, file, name);
    variant_compile(is_standard ? &chat->standard : &chat->tool_use, label, json_string_value(source),
                    json_string_length(source));
    free(label);
    return true;
}

static bool add_configured_templates(ChatTemplate *chat, const char *file, const json_t *object,
                                     Error *error) {
    const json_t *configured = field_value(object, "chat_template");
    if (configured && !json_is_array(configured))
        return add_configured_template(chat, file, "default", configured, error);
    for (size_t i = 0; i < json_array_size(configured); i++) {
        const json_t *entry = json_array_get(configured, i);
        if (!add_configured_template(chat, file, json_string_value(json_object_get(entry, "name")),
                                     json_object_get(entry, "template"), error))
            return false;
    }
    return true;
}

static bool has_template(const ChatTemplate *chat) {
    return chat->standard.present || chat->tool_use.present;
}

static bool load_templates(ChatTemplate *chat, const json_t *settings, Error *error) {
    static const char PROCESSOR_FILE[] = "chat_template.json";
    json_t *processor = NULL;
    bool ok =
        variant_read(&chat->standard, chat->folder, "chat_template.jinja", error) &&
        variant_read(&chat->tool_use, chat->folder, "additional_chat_templates/tool_use.jinja", error) &&
        (has_template(chat) || add_configured_templates(chat, "tokenizer_config.json", settings, error)) &&
        (has_template(chat) || (tokenizer_file_load(chat->folder, PROCESSOR_FILE, &processor, error) &&
                                add_configured_templates(chat, PROCESSOR_FILE, processor, error)));
    json_decref(processor);
    return ok;
}

static json_t *texts_of(json_t *tokens) {
    json_t *texts = json_object();
    for (void *at = json_object_iter(tokens); at; at = json_object_iter_next(tokens, at))
        json_object_set_new(texts, json_object_iter_key(at),
                            json_string(token_content(json_object_iter_value(at))));
    return texts;
}

static bool load_time(ChatTemplate *chat, Error *error) {
    const char *epoch = getenv("SOURCE_DATE_EPOCH");
    if (!epoch || !*epoch) {
        chat->now = time(NULL);
        return true;
    }
    char *end = NULL;
    errno = 0;
    chat->now = strtoll(epoch, &end, 10);
    return (!*end && !errno) || error_set(error, "SOURCE_DATE_EPOCH is '%s', not a number of seconds", epoch);
}

bool chat_template_load(ChatTemplate **out, const char *folder, Error *error) {
    ChatTemplate *chat = NEW(ChatTemplate, 1);
    chat->folder = string_clone(folder);
    TokenizerConfig config;
    bool ok = tokenizer_config_load(&config, folder, error) && load_templates(chat, config.settings, error) &&
              (!has_template(chat) || load_time(chat, error));
    chat->special_tokens = texts_of(config.named);
    tokenizer_config_free(&config);
    *out = ok && has_template(chat) ? chat : NULL;
    if (!*out)
        chat_template_free(chat);
    return ok;
}

void chat_template_set_time(ChatTemplate *chat, int64_t unix_seconds) {
    chat->now = unix_seconds;
}

// Jansson counts references atomically, so threads may share the values that this borrows.
static json_t *all_variables(const ChatTemplate *chat, const json_t *messages, const json_t *tools,
                             bool add_generation_prompt, const json_t *variables) {
    json_t *all = json_copy(chat->special_tokens);
    json_object_set_new(all, "documents", json_null());
    json_object_update(all, (json_t *)variables);
    json_object_set(all, "messages", (json_t *)messages);
    json_object_set(all, "tools", tools ? (json_t *)tools : json_null());
    json_object_set_new(all, "add_generation_prompt", json_boolean(add_generation_prompt));
    return all;
}

bool chat_template_render(const ChatTemplate *chat, const json_t *messages, const json_t *tools,
                          bool add_generation_prompt, const json_t *variables, Buffer *out, Error *error) {
    if (!json_is_array(messages))
        return error_set(error, "the messages of a chat must be a list");
    if (tools && !json_is_null(tools) && !json_is_array(tools))
        return error_set(error, "the tools of a chat must be a list");
    if (variables && !json_is_object(variables))
        return error_set(error, "the variables of a chat template must be an object");
    const Variant *variant =
        json_is_array(tools) && chat->tool_use.present ? &chat->tool_use : &chat->standard;
    if (!variant->present)
        return error_set(error, "%s: there is a chat template for tool use, but no default one",
                         chat->folder);
    if (!variant->compiled)
        return error_set(error, "%s", variant->syntax_error.message);
    json_t *all = all_variables(chat, messages, tools, add_generation_prompt, variables);
    bool ok = jinja_render(variant->compiled, all, chat->now, out, error);
    json_decref(all);
    return ok;
}

void chat_template_free(ChatTemplate *chat) {
    if (!chat)
        return;
    jinja_free(chat->standard.compiled);
    jinja_free(chat->tool_use.compiled);
    json_decref(chat->special_tokens);
    free(chat->folder);
    free(chat);
}
