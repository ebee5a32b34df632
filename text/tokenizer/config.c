#include "text/tokenizer/config.h"

#include "base/files.h"
#include "base/json_limit.h"
#include "base/memory.h"

#include <sys/stat.h>

enum { MAX_FILE_BYTES = 256 << 20 };

static const char *const STANDARD_NAMES[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                             "pad_token", "cls_token", "mask_token"};
static const char EXTRA[] = "extra_special_tokens", OLD_EXTRA[] = "additional_special_tokens";

bool tokenizer_file_parse(const char *name, const char *text, size_t size, json_t **out, Error *error) {
    // Each token is a value, and each merge up to three.
    enum { MAX_VALUES = 4 * JSON_MAX_VALUES };
    *out = NULL;
    if (json_count_values(text, size) > MAX_VALUES)
        return error_set(error, "%s: the file holds more than %d JSON values, which is the limit", name,
                         MAX_VALUES);
    json_error_t cause;
    // Python writes "no limit" for model_max_length as an integer of 31 digits.
    *out = json_loadb(text, size, 0, &cause);
    if (!*out && json_error_code(&cause) == json_error_numeric_overflow)
        *out = json_loadb(text, size, JSON_DECODE_INT_AS_REAL, &cause);
    if (!*out)
        return error_set(error, "%s:%d: %s", name, cause.line, cause.text);
    return json_is_object(*out) || error_set(error, "%s: not a JSON object", name);
}

bool tokenizer_file_read(const char *path, Buffer *out, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > MAX_FILE_BYTES)
        return error_set(error, "%s: the file is larger than %d MiB", path, MAX_FILE_BYTES >> 20);
    return file_read(path, out, error);
}

bool tokenizer_file_load(const char *folder, const char *name, json_t **out, Error *error) {
    char *path = path_join(folder, name);
    Buffer text = {0};
    *out = NULL;
    bool ok = !file_exists(path) || (tokenizer_file_read(path, &text, error) &&
                                     tokenizer_file_parse(path, buffer_text(&text), text.size, out, error));
    buffer_free(&text);
    free(path);
    return ok;
}

// Settings such as `add_bos_token` have no content.
static void name_token(json_t *named, const char *name, json_t *token) {
    if (*token_content(token))
        json_object_set(named, name, token);
}

static void name_tokens(json_t *named, json_t *tokens, bool by_suffix) {
    for (void *at = json_object_iter(tokens); at; at = json_object_iter_next(tokens, at)) {
        const char *key = json_object_iter_key(at), *suffix = strrchr(key, '_');
        if (!by_suffix || (suffix && strcmp(suffix, "_token") == 0))
            name_token(named, key, json_object_iter_value(at));
    }
}

static json_t *default_token(const TokenizerClass *class, const char *name, const json_t *model) {
    for (size_t i = 0; class && i < LENGTH(class->defaults) && class->defaults[i].name; i++)
        if (strcmp(class->defaults[i].name, name) == 0)
            return json_pack("{ss sO?}", "content", class->defaults[i].content, "vocab_size",
                             json_object_get(model, "vocab_size"));
    return NULL;
}

// A default goes to a token that no file mentions, not even as null.
static void name_standard_tokens(TokenizerConfig *config, const json_t *model) {
    for (size_t i = 0; i < LENGTH(STANDARD_NAMES); i++) {
        json_t *token = json_object_get(config->settings, STANDARD_NAMES[i]);
        json_t *fallback = default_token(config->class, STANDARD_NAMES[i], model);
        name_token(config->named, STANDARD_NAMES[i], token ? token : fallback);
        json_decref(fallback);
    }
}

static bool lists_token(const json_t *list, const char *content) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(token_content(json_array_get(list, i)), content) == 0)
            return true;
    return false;
}

static bool is_special(const TokenizerConfig *config, const char *content) {
    for (size_t i = 0; i < LENGTH(STANDARD_NAMES); i++)
        if (strcmp(token_content(json_object_get(config->settings, STANDARD_NAMES[i])), content) == 0)
            return true;
    return lists_token(config->extra, content);
}

static void describe_added(TokenizerConfig *config, json_t *ids) {
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at)) {
        const char *content = json_object_iter_key(at);
        char *id = json_dumps(json_object_iter_value(at), JSON_ENCODE_ANY);
        json_object_set_new(config->added, id,
                            json_pack("{ss sb}", "content", content, "special", is_special(config, content)));
        free(id);
    }
}

// `map` is special_tokens_map.json, `ids` added_tokens.json and `model` config.json. Each may be NULL.
static TokenizerConfig gather(json_t *settings, json_t *map, json_t *ids, const json_t *model) {
    const char *class_name = tokenizer_class_name(settings, model);
    TokenizerConfig config = {.settings = settings ? settings : json_object(),
                              .class = tokenizer_class_find(class_name),
                              .named = json_object(),
                              .extra = json_array(),
                              .added = json_object(),
                              .class_name = string_clone(class_name),
                              .fixed_pattern = tokenizer_fixed_pattern(settings, model)};
    json_t *extra =
        json_incref(json_object_get(settings, json_object_get(settings, EXTRA) ? EXTRA : OLD_EXTRA));
    json_array_extend(config.extra, extra);
    json_array_extend(config.extra, json_object_get(map, EXTRA));
    json_object_update(config.settings, map);
    describe_added(&config, ids);
    if ((!extra || json_is_object(extra)) && !json_is_array(json_object_get(map, EXTRA)))
        json_array_extend(config.extra, json_object_get(map, OLD_EXTRA));
    name_standard_tokens(&config, model);
    name_tokens(config.named, config.settings, true);
    name_tokens(config.named, extra, false);
    name_tokens(config.named, json_object_get(map, EXTRA), false);
    json_decref(extra);
    return config;
}

bool tokenizer_config_load(TokenizerConfig *config, const char *folder, Error *error) {
    json_t *settings = NULL, *map = NULL, *ids = NULL, *model = NULL;
    // transformers reads the two older files only beside a config of the older kind.
    bool ok = tokenizer_file_load(folder, "tokenizer_config.json", &settings, error) &&
              tokenizer_file_load(folder, "config.json", &model, error) &&
              (json_object_get(settings, "added_tokens_decoder") ||
               (tokenizer_file_load(folder, "special_tokens_map.json", &map, error) &&
                tokenizer_file_load(folder, "added_tokens.json", &ids, error)));
    *config = ok ? gather(settings, map, ids, model) : (TokenizerConfig){settings};
    json_decref(map);
    json_decref(ids);
    json_decref(model);
    return ok;
}

TokenizerConfig tokenizer_config_from(json_t *settings) {
    return gather(settings, NULL, NULL, NULL);
}

void tokenizer_config_free(TokenizerConfig *config) {
    json_decref(config->settings);
    json_decref(config->named);
    json_decref(config->extra);
    json_decref(config->added);
    free(config->class_name);
}
