#include "text/tokenizer/read.h"

#include "base/files.h"
#include "text/tokenizer/vocabulary.h"

// The normaliser and the pre-tokenizer that a class brings, in the form of tokenizer.json.
static json_t *class_pipeline(const TokenizerConfig *config) {
    bool prefix_space = field_flag(config->settings, "add_prefix_space", false);
    if (!config->class->pattern)
        return json_pack("{s{ss sb}}", "pre_tokenizer", "type", "ByteLevel", "add_prefix_space",
                         prefix_space);
    return json_pack("{s{ss} s{ss s[{ss s{ss} ss} {ss sb sb}]}}", "normalizer", "type", "NFC",
                     "pre_tokenizer", "type", "Sequence", "pretokenizers", "type", "Split", "pattern",
                     "Regex", config->class->pattern, "behavior", "Isolated", "type", "ByteLevel",
                     "add_prefix_space", prefix_space, "use_regex", false);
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
            if (!json_is_integer(json_array_get(ids, j)) || id < 0 || (size_t)id >= tokenizer->tokens.count)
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

static bool build(Tokenizer *tokenizer, const json_t *file, const TokenizerConfig *config, Error *error) {
    json_t *from_class = config->class ? class_pipeline(config) : NULL;
    const json_t *pipeline = from_class ? from_class : file;
    bool ignore_merges = field_flag(json_object_get(pipeline, "model"), "ignore_merges", false);
    bool ok = check_kind(file, config->settings, error) &&
              read_normalizer(tokenizer, field_value(pipeline, "normalizer"), error) &&
              splitter_read(&tokenizer->splitter, field_value(pipeline, "pre_tokenizer"), error) &&
              vocabulary_read(tokenizer, file, config, error) &&
              bpe_read(&tokenizer->bpe, json_object_get(file, "model"), ignore_merges, error) &&
              read_post_processor(tokenizer, field_value(file, "post_processor"), error);
    json_decref(from_class);
    return ok;
}

bool read_tokenizer_texts(Tokenizer *tokenizer, const char *json, const char *config_json, Error *error) {
    json_t *file = NULL, *settings = NULL;
    bool ok = tokenizer_file_parse("tokenizer.json", json, strlen(json), &file, error) &&
              (!config_json || tokenizer_file_parse("tokenizer_config.json", config_json, strlen(config_json),
                                                    &settings, error));
    TokenizerConfig config = tokenizer_config_from(settings);
    ok = ok && (build(tokenizer, file, &config, error) || error_wrap(error, "tokenizer.json"));
    json_decref(file);
    tokenizer_config_free(&config);
    return ok;
}

// A line is "left right".
static bool read_merge_lines(const char *folder, json_t *merges, Error *error) {
    char *path = path_join(folder, "merges.txt");
    Buffer text = {0};
    bool ok = tokenizer_file_read(path, &text, error);
    for (const char *line = buffer_text(&text); ok && *line; line += strspn(line, "\r\n")) {
        size_t size = strcspn(line, "\r\n");
        if (size > 0 && strncmp(line, "#version", strlen("#version")) != 0)
            ok = json_array_append_new(merges, json_stringn(line, size)) == 0 ||
                 error_set(error, "%s: merge %zu is not valid UTF-8", path, json_array_size(merges) + 1);
        line += size;
    }
    buffer_free(&text);
    free(path);
    return ok;
}

// Gives vocab.json and merges.txt the form of tokenizer.json.
static bool load_older_files(const char *folder, const TokenizerConfig *config, json_t **file, Error *error) {
    json_t *vocabulary = NULL, *merges = json_array();
    bool ok =
        tokenizer_file_load(folder, "vocab.json", &vocabulary, error) &&
        (vocabulary ||
         error_set(error, "%s/tokenizer.json: No such file, nor a vocab.json with merges.txt", folder)) &&
        (config->class || error_set(error,
                                    "%s: vocab.json needs a tokenizer_class that says how text is split, "
                                    "such as GPT2Tokenizer or Qwen2Tokenizer",
                                    folder)) &&
        read_merge_lines(folder, merges, error);
    *file = json_pack("{s{so* so} s{ss}}", "model", "vocab", vocabulary, "merges", merges, "decoder", "type",
                      "ByteLevel");
    return ok;
}

// Without a tokenizer.json, the config says what goes around a text.
static void add_configured_ends(Tokenizer *tokenizer, const json_t *settings) {
    if (field_flag(settings, "add_bos_token", false) && tokenizer->bos >= 0)
        PUSH(&tokenizer->before, tokenizer->bos);
    if (field_flag(settings, "add_eos_token", false) && tokenizer->eos >= 0)
        PUSH(&tokenizer->after, tokenizer->eos);
}

bool read_tokenizer_folder(Tokenizer *tokenizer, const char *folder, Error *error) {
    TokenizerConfig config;
    json_t *file = NULL;
    bool ok = tokenizer_config_load(&config, folder, error) &&
              tokenizer_file_load(folder, "tokenizer.json", &file, error);
    bool is_older = !file;
    ok = ok && (file || load_older_files(folder, &config, &file, error));
    ok =
        ok && (build(tokenizer, file, &config, error) ||
               error_wrap(error, "%s/%s", folder, is_older ? "vocab.json and merges.txt" : "tokenizer.json"));
    if (ok && is_older)
        add_configured_ends(tokenizer, config.settings);
    json_decref(file);
    tokenizer_config_free(&config);
    return ok;
}
