#include "text/chat.h"

#include "base/files.h"
#include "base/memory.h"
#include "text/jinja/jinja.h"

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

// A missing file gives NULL, in which Jansson finds no key.
static bool read_object(json_t **out, const char *folder, const char *name, Error *error) {
    char *path = path_join(folder, name);
    bool ok = true;
    if (file_exists(path)) {
        // `model_max_length` is often too large for an integer.
        json_error_t cause;
        *out = json_load_file(path, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &cause);
        if (!*out)
            ok = error_set(error, "%s:%d: %s", path, cause.line, cause.text);
        else if (!json_is_object(*out))
            ok = error_set(error, "%s: expected a JSON object", path);
    }
    free(path);
    return ok;
}

static bool add_configured_template(ChatTemplate *chat, const char *name, const json_t *source,
                                    Error *error) {
    if (!name || !json_is_string(source))
        return error_set(error,
                         "%s/tokenizer_config.json: chat_template must be a text, or a list of objects "
                         "with a name and a template",
                         chat->folder);
    bool is_standard = strcmp(name, "default") == 0;
    if (!is_standard && strcmp(name, "tool_use") != 0)
        return true;
    char *label = string_format("%s/tokenizer_config.json (%s chat_template)", chat->folder, name);
    variant_compile(is_standard ? &chat->standard : &chat->tool_use, label, json_string_value(source),
                    json_string_length(source));
    free(label);
    return true;
}

static bool load_templates(ChatTemplate *chat, const json_t *config, Error *error) {
    if (!variant_read(&chat->standard, chat->folder, "chat_template.jinja", error) ||
        !variant_read(&chat->tool_use, chat->folder, "additional_chat_templates/tool_use.jinja", error))
        return false;
    const json_t *configured = json_object_get(config, "chat_template");
    if (chat->standard.present || chat->tool_use.present || !configured || json_is_null(configured))
        return true;
    if (!json_is_array(configured))
        return add_configured_template(chat, "default", configured, error);
    for (size_t i = 0; i < json_array_size(configured); i++) {
        const json_t *entry = json_array_get(configured, i);
        if (!add_configured_template(chat, json_string_value(json_object_get(entry, "name")),
                                     json_object_get(entry, "template"), error))
            return false;
    }
    return true;
}

// A token is a text or {"content": text}. Settings such as `add_bos_token` are neither.
static void add_special_tokens(json_t *tokens, json_t *object) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const char *suffix = strrchr(key, '_');
        json_t *value = json_object_iter_value(at);
        json_t *text = json_is_object(value) ? json_object_get(value, "content") : value;
        if (strcmp(key, "extra_special_tokens") == 0)
            add_special_tokens(tokens, value);
        else if (suffix && strcmp(suffix, "_token") == 0 && json_is_string(text))
            json_object_set(tokens, key, text);
    }
}

static bool load_special_tokens(ChatTemplate *chat, json_t *config, Error *error) {
    add_special_tokens(chat->special_tokens, config);
    // transformers lets the older file overrule only a config of the older kind.
    if (json_object_get(config, "added_tokens_decoder"))
        return true;
    json_t *map = NULL;
    bool ok = read_object(&map, chat->folder, "special_tokens_map.json", error);
    add_special_tokens(chat->special_tokens, map);
    json_decref(map);
    return ok;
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
    chat->special_tokens = json_object();
    json_t *config = NULL;
    bool ok =
        read_object(&config, folder, "tokenizer_config.json", error) && load_templates(chat, config, error);
    bool found = chat->standard.present || chat->tool_use.present;
    if (ok && found)
        ok = load_special_tokens(chat, config, error) && load_time(chat, error);
    json_decref(config);
    *out = ok && found ? chat : NULL;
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
