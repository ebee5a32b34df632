// Tokenizers. Parts: tokenizer.json, a text to encode, tokenizer_config.json, config.json.
#include "tests/fuzz/fuzz.h"
#include "text/tokenizer.h"

static void encode_and_decode(const Tokenizer *tokenizer, FuzzBytes text) {
    TokenList ids = {0};
    Error error;
    if (!tokenizer_encode(tokenizer, text.data, text.size, true, &ids, &error))
        REQUIRE(ids.count == 0);
    for (size_t i = 0; i < ids.count; i++)
        REQUIRE(ids.items[i] >= 0 && ids.items[i] < tokenizer_size(tokenizer));
    // A model may sample any id, also one that the tokenizer lacks.
    for (size_t i = 0; i < text.size; i++)
        PUSH(&ids, (unsigned char)text.data[i]);
    Buffer decoded = {0};
    tokenizer_decode(tokenizer, ids.items, ids.count, text.size % 2, &decoded);
    buffer_free(&decoded);
    free(ids.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size), file = fuzz_part(&rest), text = fuzz_part(&rest);
    fuzz_write("tokenizer.json", file);
    fuzz_write_optional("tokenizer_config.json", fuzz_part(&rest));
    fuzz_write_optional("config.json", rest);
    Error error;
    Tokenizer *tokenizer =
        file.size ? tokenizer_load(fuzz_folder(), &error) : tokenizer_builtin(NULL, &error);
    if (tokenizer) {
        encode_and_decode(tokenizer, text);
        tokenizer_free(tokenizer);
    }
    return 0;
}
