#include "text/tokenizer/builtin.h"

#include "text/tokenizer/unicode.h"

#include <jansson.h>
#include <string.h>

#define END_TOKEN "<|endoftext|>"

const char BUILTIN_TOKENIZER_CONFIG[] = "{\n"
                                        "  \"tokenizer_class\": \"PreTrainedTokenizerFast\",\n"
                                        "  \"eos_token\": \"" END_TOKEN "\",\n"
                                        "  \"pad_token\": \"" END_TOKEN "\",\n"
                                        "  \"clean_up_tokenization_spaces\": false\n"
                                        "}\n";

static bool fill_vocabulary(json_t *vocabulary, const char *alphabet, Error *error) {
    size_t count = alphabet ? strlen(alphabet) : 256;
    if (count == 0)
        return error_set(error, "the alphabet is empty");
    for (size_t id = 0; id < count; id++) {
        char byte = (char)(alphabet ? (uint8_t)alphabet[id] : id);
        Buffer spelling = {0};
        spelling_append(&spelling, &byte, 1);
        json_object_set_new(vocabulary, spelling.data, json_integer((json_int_t)id));
        buffer_free(&spelling);
        if (json_object_size(vocabulary) == id)
            return error_set(error, "byte %zu of the alphabet repeats an earlier one", id + 1);
    }
    json_object_set_new(vocabulary, END_TOKEN, json_integer((json_int_t)count));
    return true;
}

// It normalises to NFC because transformers does so for any tokenizer beside a qwen2 model.
char *builtin_tokenizer_json(const char *alphabet, Error *error) {
    json_t *vocabulary = json_object();
    if (!fill_vocabulary(vocabulary, alphabet, error)) {
        json_decref(vocabulary);
        return NULL;
    }
    json_t *end = json_pack("{sO ss sb sb sb sb sb}", "id", json_object_get(vocabulary, END_TOKEN), "content",
                            END_TOKEN, "single_word", false, "lstrip", false, "rstrip", false, "normalized",
                            false, "special", true);
    json_t *byte_level = json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                                   "trim_offsets", false, "use_regex", false);
    json_t *model = json_pack("{ss so s[]}", "type", "BPE", "vocab", vocabulary, "merges");
    json_t *file =
        json_pack("{ss s[o] s{ss} sO so so}", "version", "1.0", "added_tokens", end, "normalizer", "type",
                  "NFC", "pre_tokenizer", byte_level, "decoder", byte_level, "model", model);
    char *text = json_dumps(file, JSON_INDENT(2));
    REQUIRE(text);
    json_decref(file);
    return text;
}
