#include "text/tokenizer/classes.h"

#include "base/memory.h"
#include "text/tokenizer/normalizer.h"

#define LINES_AND_SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define QWEN_PATTERN(word, neither)                                                                          \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?" word "+|\\p{N}| ?" neither                         \
    "+[\\r\\n]*" LINES_AND_SPACES
#define CASED_WORD(upper, lower)                                                                             \
    "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]" upper "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]" lower

static json_t *byte_level(const json_t *settings, bool use_regex) {
    return json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space",
                     field_flag(settings, "add_prefix_space", false), "use_regex", use_regex);
}

static json_t *gpt2_pipeline(const json_t *settings) {
    return json_pack("{so s{ss}}", "pre_tokenizer", byte_level(settings, true), "decoder", "type",
                     "ByteLevel");
}

static json_t *qwen_pipeline(const json_t *settings, const char *pattern) {
    json_t *split =
        json_pack("{ss s{ss} ss}", "type", "Split", "pattern", "Regex", pattern, "behavior", "Isolated");
    return json_pack("{s{ss} s{ss s[oo]} s{ss}}", "normalizer", "type", "NFC", "pre_tokenizer", "type",
                     "Sequence", "pretokenizers", split, byte_level(settings, false), "decoder", "type",
                     "ByteLevel");
}

static json_t *qwen2_pipeline(const json_t *settings) {
    return qwen_pipeline(settings, QWEN_PATTERN("\\p{L}", "[^\\s\\p{L}\\p{N}]"));
}

static json_t *qwen3_5_pipeline(const json_t *settings) {
    return qwen_pipeline(settings, QWEN_PATTERN("[\\p{L}\\p{M}]", "[^\\s\\p{L}\\p{M}\\p{N}]"));
}

static json_t *replacement(const char *from, const char *to) {
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", from, "content", to);
}

// `unknown` may be NULL.
static json_t *sentencepiece_pipeline(const char *unknown, bool strips) {
    json_t *steps =
        json_pack("[o {ss} {ss}]", replacement(SPACE_MARK, " "), "type", "ByteFallback", "type", "Fuse");
    if (strips)
        json_array_append_new(steps, json_pack("{ss ss si}", "type", "Strip", "content", " ", "start", 1));
    return json_pack("{s{sb sb ss*} s{so}}", "model", "byte_fallback", true, "fuse_unk", true, "unk_token",
                     unknown, "decoder", "decoders", steps);
}

static json_t *llama_pipeline(const json_t *settings) {
    bool prefix_space = field_flag(settings, "add_prefix_space", true);
    const char *scheme = field_flag(settings, "legacy", false) ? "always" : "first";
    json_t *pipeline = sentencepiece_pipeline(NULL, prefix_space);
    json_object_set_new(pipeline, "pre_tokenizer",
                        json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", SPACE_MARK,
                                  "prepend_scheme", prefix_space ? scheme : "never", "split", false));
    return pipeline;
}

// It also splits at spaces, of which its normaliser leaves none.
static json_t *gemma_pipeline(const json_t *settings) {
    const char *unknown = token_content(json_object_get(settings, "unk_token"));
    json_t *pipeline = sentencepiece_pipeline(*unknown ? unknown : "<unk>", false);
    json_object_set_new(pipeline, "normalizer", replacement(" ", SPACE_MARK));
    return pipeline;
}

static const char END[] = "<|endoftext|>";

static const TokenizerClass CLASSES[] = {
    {"GPT2Tokenizer", gpt2_pipeline, {{"bos_token", END}, {"eos_token", END}, {"unk_token", END}}},
    {"Qwen2Tokenizer",
     qwen2_pipeline,
     {{"eos_token", END}, {"unk_token", END}, {"pad_token", END}},
     .resets_flags = true},
    {"Qwen3_5Tokenizer", qwen3_5_pipeline, {{"eos_token", END}, {"unk_token", END}, {"pad_token", END}}},
    {"LlamaTokenizer",
     llama_pipeline,
     {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}},
     .sentencepiece = true},
    {"GemmaTokenizer",
     gemma_pipeline,
     {{"bos_token", "<bos>"},
      {"eos_token", "<eos>"},
      {"unk_token", "<unk>"},
      {"pad_token", "<pad>"},
      {"mask_token", "<mask>"}},
     .sentencepiece = true},
};

// The class of a model whose files name none.
static const struct {
    const char *model_type, *class;
    bool overrules; // also the one that they name
} MODEL_CLASSES[] = {
    {"qwen2", "Qwen2Tokenizer", true},
    {"qwen3", "Qwen2Tokenizer"},
    {"qwen3_moe", "Qwen2Tokenizer"},
    {"qwen3_5", "Qwen3_5Tokenizer"},
    {"qwen3_5_text", "Qwen3_5Tokenizer"},
    {"qwen3_5_moe", "Qwen3_5Tokenizer"},
    {"gemma3", "GemmaTokenizer"},
    {"gemma3_text", "GemmaTokenizer"},
    {"glm4_moe", "", true},
    {"mistral", "", true},
    {"phi3", "", true},
};

const char *tokenizer_class_name(const json_t *settings, const json_t *model) {
    const char *name =
        field_text(field_value(settings, "tokenizer_class") ? settings : model, "tokenizer_class");
    for (size_t i = 0; i < LENGTH(MODEL_CLASSES); i++)
        if (field_equals(model, "model_type", MODEL_CLASSES[i].model_type) &&
            (!*name || MODEL_CLASSES[i].overrules))
            name = MODEL_CLASSES[i].class;
    return strstr(name, "PreTrainedTokenizer") || strstr(name, "Backend") ? "" : name;
}

const TokenizerClass *tokenizer_class_find(const char *name) {
    for (size_t i = 0; i < LENGTH(CLASSES); i++)
        if (strncmp(name, CLASSES[i].name, strlen(CLASSES[i].name)) == 0) // it may end in Fast
            return &CLASSES[i];
    return NULL;
}

const char *tokenizer_fixed_pattern(const json_t *settings, const json_t *model) {
    bool applies = field_flag(settings, "fix_mistral_regex", false) &&
                   field_equals(model, "model_type", "mistral") &&
                   strtol(field_text(model, "transformers_version"), NULL, 10) < 5;
    return applies ? CASED_WORD("*", "+") "|" CASED_WORD(
                         "+", "*") "|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" LINES_AND_SPACES
                   : NULL;
}
