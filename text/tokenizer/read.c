#include "text/tokenizer/read.h"

#include "base/files.h"
#include "text/tokenizer/vocabulary.h"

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
    const json_t *model = json_object_get(file, "model");
    if (!json_is_object(model))
        return error_set(error, "there is no \"model\"");
    if (json_object_get(model, "type") && !field_equals(model, "type", "BPE"))
        return error_set(error, "the model \"%s\" is not supported, only BPE", field_text(model, "type"));
    if (field_flag(config, "split_special_tokens", false))
        return error_set(error, "split_special_tokens of tokenizer_config.json is not supported");
    return true;
}

// A class and a file may be of different kinds: DeepSeek's byte-level files name LlamaTokenizer.
static bool settle_class(TokenizerConfig *config, const json_t *file, Error *error) {
    if (field_equals(json_object_get(file, "decoder"), "type", "ByteLevel")) {
        if (config->class && config->class->sentencepiece)
            config->class = NULL;
        return true;
    }
    return !*config->class_name || (config->class && config->class->sentencepiece) ||
           error_set(error, "the tokenizer_class %s is not supported with the decoder \"%s\"",
                     config->class_name, field_text(json_object_get(file, "decoder"), "type"));
}

static void fix_pattern(json_t *file, const char *pattern) {
    enum { TEKKEN_MIN_TOKENS = 100000 };
    json_t *stages = json_object_get(json_object_get(file, "pre_tokenizer"), "pretokenizers");
    if (pattern &&
        json_object_size(json_object_get(json_object_get(file, "model"), "vocab")) > TEKKEN_MIN_TOKENS)
        json_object_set_new(json_array_get(stages, 0), "pattern", json_pack("{ss}", "Regex", pattern));
}

static bool read_pipeline(Tokenizer *tokenizer, const json_t *pipeline, Error *error) {
    if (!decoder_read(&tokenizer->decoder, json_object_get(pipeline, "decoder"), error) ||
        !normalizer_read(&tokenizer->normalizer, field_value(pipeline, "normalizer"), error) ||
        !splitter_read(&tokenizer->splitter, field_value(pipeline, "pre_tokenizer"), error))
        return false;
    if (!tokenizer->decoder.byte_level)
        return !tokenizer->splitter.byte_level || error_set(error, "there is no ByteLevel decoder");
    if (tokenizer->splitter.metaspace || tokenizer->normalizer.marks_spaces || tokenizer->normalizer.prepends)
        return error_set(error, "Metaspace, Replace and Prepend are not supported with a ByteLevel decoder");
    return tokenizer->splitter.byte_level || error_set(error, "there is no ByteLevel pre-tokenizer");
}

static bool build(Tokenizer *tokenizer, json_t *file, TokenizerConfig *config, Error *error) {
    if (!check_kind(file, config->settings, error) || !settle_class(config, file, error))
        return false;
    fix_pattern(file, config->fixed_pattern);
    json_t *pipeline = config->class ? config->class->pipeline(config->settings) : json_incref(file);
    bool ok = read_pipeline(tokenizer, pipeline, error) && vocabulary_read(tokenizer, file, config, error) &&
              bpe_read(&tokenizer->bpe, json_object_get(file, "model"), json_object_get(pipeline, "model"),
                       tokenizer->decoder.byte_level, error) &&
              read_post_processor(tokenizer, field_value(file, "post_processor"), error);
    json_decref(pipeline);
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

static bool explain_absence(const char *folder, Error *error) {
    static const char *const OTHERS[] = {"tokenizer.model", "tekken.json"};
    for (size_t i = 0; i < LENGTH(OTHERS); i++) {
        char *path = path_join(folder, OTHERS[i]);
        bool exists = file_exists(path);
        free(path);
        if (exists)
            return error_set(
                error,
                "%s/%s is not supported: AutoTokenizer's save_pretrained writes it as a tokenizer.json",
                folder, OTHERS[i]);
    }
    return error_set(error, "%s/tokenizer.json: No such file, nor a vocab.json with merges.txt", folder);
}

// Gives vocab.json and merges.txt the form of tokenizer.json.
static bool load_older_files(const char *folder, const TokenizerConfig *config, json_t **file, Error *error) {
    json_t *vocabulary = NULL, *merges = json_array();
    bool ok = tokenizer_file_load(folder, "vocab.json", &vocabulary, error) &&
              (vocabulary || explain_absence(folder, error)) &&
              ((config->class && !config->class->sentencepiece) ||
               error_set(error,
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
