// Builds a tokenizer from its files, in the way that AutoTokenizer does.
#include "base/files.h"
#include "text/tokenizer/fields.h"
#include "text/tokenizer/parts.h"

#include <sys/stat.h>

enum { MAX_FILE_BYTES = 256 << 20 };

static const char QWEN2_PATTERN[] = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
                                    " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

static bool has_class(const json_t *config, const char *name) {
    return strncmp(field_text(config, "tokenizer_class"), name, strlen(name)) == 0;
}

// Two classes of transformers take the vocabulary and the merges from tokenizer.json, but bring
// their own normaliser and pre-tokenizer. Gives those in the file's form, or NULL for other classes.
static json_t *class_pipeline(const json_t *config, const char *model_type) {
    bool prefix_space = field_flag(config, "add_prefix_space", false);
    bool unnamed = !*field_text(config, "tokenizer_class");
    if (has_class(config, "Qwen2Tokenizer") || strcmp(model_type, "qwen2") == 0 ||
        (unnamed && strcmp(model_type, "qwen3") == 0))
        return json_pack("{s{ss} s{ss s[{ss s{ss} ss} {ss sb sb}]}}", "normalizer", "type", "NFC",
                         "pre_tokenizer", "type", "Sequence", "pretokenizers", "type", "Split", "pattern",
                         "Regex", QWEN2_PATTERN, "behavior", "Isolated", "type", "ByteLevel",
                         "add_prefix_space", prefix_space, "use_regex", false);
    if (has_class(config, "GPT2Tokenizer"))
        return json_pack("{s{ss sb}}", "pre_tokenizer", "type", "ByteLevel", "add_prefix_space",
                         prefix_space);
    return NULL;
}

static bool read_normalizer(Tokenizer *tokenizer, const json_t *normalizer, Error *error) {
    if (field_equals(normalizer, "type", "NFC")) {
        tokenizer->nfc = true;
        return true;
    }
    if (normalizer && !field_equals(normalizer, "type", "Sequence"))
        return error_set(error, "the normalizer \"%s\" is not supported", field_text(normalizer, "type"));
    const json_t *steps = json_object_get(normalizer, "normalizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!read_normalizer(tokenizer, json_array_get(steps, i), error))
            return false;
    return true;
}

static bool read_template(Tokenizer *tokenizer, const json_t *template, Error *error) {
    if (tokenizer->before.count || tokenizer->after.count)
        return error_set(error, "a second TemplateProcessing is not supported");
    const json_t *pieces = json_object_get(template, "single");
    const json_t *special_tokens = json_object_get(template, "special_tokens");
    int texts = 0;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        if (json_object_get(piece, "Sequence")) {
            texts++;
            continue;
        }
        const char *name = field_text(json_object_get(piece, "SpecialToken"), "id");
        const json_t *ids = json_object_get(json_object_get(special_tokens, name), "ids");
        if (!json_is_array(ids))
            return error_set(error, "TemplateProcessing has no ids for \"%s\"", name);
        TokenList *side = texts ? &tokenizer->after : &tokenizer->before;
        for (size_t j = 0; j < json_array_size(ids); j++) {
            json_int_t id = json_integer_value(json_array_get(ids, j));
            if (!json_is_integer(json_array_get(ids, j)) || id < 0 || id >= tokenizer_size(tokenizer))
                return error_set(error, "TemplateProcessing gives \"%s\" an id that no token has", name);
            PUSH(side, (int32_t)id);
        }
    }
    return texts == 1 || error_set(error, "TemplateProcessing must hold the text once");
}

static bool read_post_processor(Tokenizer *tokenizer, const json_t *processor, Error *error) {
    // ByteLevel only moves offsets here.
    if (!processor || field_equals(processor, "type", "ByteLevel"))
        return true;
    if (field_equals(processor, "type", "TemplateProcessing"))
        return read_template(tokenizer, processor, error);
    if (!field_equals(processor, "type", "Sequence"))
        return error_set(error, "the post-processor \"%s\" is not supported", field_text(processor, "type"));
    const json_t *steps = json_object_get(processor, "processors");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!read_post_processor(tokenizer, json_array_get(steps, i), error))
            return false;
    return true;
}

static bool check_kind(const json_t *file, const json_t *config, Error *error) {
    const json_t *model = json_object_get(file, "model"), *decoder = json_object_get(file, "decoder");
    if (!json_is_object(model))
        return error_set(error, "there is no \"model\"");
    if (json_object_get(model, "type") && !field_equals(model, "type", "BPE"))
        return error_set(error, "the model \"%s\" is not supported, only byte-level BPE",
                         field_text(model, "type"));
    if (!field_equals(decoder, "type", "ByteLevel"))
        return error_set(error, "the decoder \"%s\" is not supported, only byte-level BPE",
                         field_text(decoder, "type"));
    if (field_flag(config, "split_special_tokens", false))
        return error_set(error, "split_special_tokens of tokenizer_config.json is not supported");
    return true;
}

// `config` is tokenizer_config.json or NULL, and `model_type` is that of config.json or "".
static Tokenizer *build(const json_t *file, const json_t *config, const char *model_type, Error *error) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    json_t *from_class = class_pipeline(config, model_type);
    const json_t *pipeline = from_class ? from_class : file;
    bool ignore_merges = field_flag(json_object_get(pipeline, "model"), "ignore_merges", false);
    bool ok = check_kind(file, config, error) &&
              read_normalizer(tokenizer, field_value(pipeline, "normalizer"), error) &&
              splitter_read(&tokenizer->splitter, field_value(pipeline, "pre_tokenizer"), error) &&
              vocabulary_read(tokenizer, file, config, error) &&
              bpe_read(&tokenizer->bpe, json_object_get(file, "model"), ignore_merges, error) &&
              read_post_processor(tokenizer, field_value(file, "post_processor"), error);
    json_decref(from_class);
    if (ok)
        return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}

static bool parse_object(const char *name, const char *text, size_t size, json_t **out, Error *error) {
    json_error_t cause;
    // Python writes "no limit" for model_max_length as an integer of 31 digits.
    *out = json_loadb(text, size, 0, &cause);
    if (!*out && json_error_code(&cause) == json_error_numeric_overflow)
        *out = json_loadb(text, size, JSON_DECODE_INT_AS_REAL, &cause);
    if (!*out)
        return error_set(error, "%s:%d: %s", name, cause.line, cause.text);
    return json_is_object(*out) || error_set(error, "%s: not a JSON object", name);
}

Tokenizer *tokenizer_parse(const char *json, const char *config_json, Error *error) {
    json_t *file = NULL, *config = NULL;
    Tokenizer *tokenizer = NULL;
    if (parse_object("tokenizer.json", json, strlen(json), &file, error) &&
        (!config_json ||
         parse_object("tokenizer_config.json", config_json, strlen(config_json), &config, error))) {
        tokenizer = build(file, config, "", error);
        if (!tokenizer)
            error_prepend(error, "tokenizer.json");
    }
    json_decref(file);
    json_decref(config);
    return tokenizer;
}

static bool load_object(const char *path, json_t **out, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > MAX_FILE_BYTES)
        return error_set(error, "%s: the file is larger than %d MiB", path, MAX_FILE_BYTES >> 20);
    Buffer text = {0};
    bool ok = file_read(path, &text, error) && parse_object(path, buffer_text(&text), text.size, out, error);
    buffer_free(&text);
    return ok;
}

static bool load_optional(const char *folder, const char *name, json_t **out, Error *error) {
    char *path = path_join(folder, name);
    bool ok = !file_exists(path) || load_object(path, out, error);
    free(path);
    return ok;
}

Tokenizer *tokenizer_load(const char *folder, Error *error) {
    char *path = path_join(folder, "tokenizer.json");
    json_t *file = NULL, *config = NULL, *model_config = NULL;
    Tokenizer *tokenizer = NULL;
    if (load_object(path, &file, error) && load_optional(folder, "tokenizer_config.json", &config, error) &&
        load_optional(folder, "config.json", &model_config, error)) {
        tokenizer = build(file, config, field_text(model_config, "model_type"), error);
        if (!tokenizer)
            error_prepend(error, "%s", path);
    }
    json_decref(file);
    json_decref(config);
    json_decref(model_config);
    free(path);
    return tokenizer;
}
