#include "text/tokenizer.h"

#include "base/files.h"
#include "text/tokenizer/builtin.h"
#include "text/tokenizer/read.h"
#include "text/tokenizer/unicode.h"

#include <string.h>

enum { MAX_TEXT_BYTES = 256 << 20 };

static Tokenizer *unless_failed(Tokenizer *tokenizer, bool ok) {
    if (!ok)
        tokenizer_free(tokenizer);
    return ok ? tokenizer : NULL;
}

Tokenizer *tokenizer_load(const char *folder, Error *error) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    return unless_failed(tokenizer, read_tokenizer_folder(tokenizer, folder, error));
}

Tokenizer *tokenizer_parse(const char *json, const char *config_json, Error *error) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    return unless_failed(tokenizer, read_tokenizer_texts(tokenizer, json, config_json, error));
}

bool tokenizer_is_in(const char *folder) {
    char *newer = path_join(folder, "tokenizer.json"), *older = path_join(folder, "vocab.json");
    bool found = file_exists(newer) || file_exists(older);
    free(newer);
    free(older);
    return found;
}

Tokenizer *tokenizer_builtin(const char *alphabet, Error *error) {
    char *text = builtin_tokenizer_json(alphabet, error);
    Tokenizer *tokenizer = text ? tokenizer_parse(text, BUILTIN_TOKENIZER_CONFIG, error) : NULL;
    free(text);
    return tokenizer;
}

static bool save_text(const char *folder, const char *name, const char *text, Error *error) {
    char *path = path_join(folder, name);
    bool ok = file_write_atomic(path, text, strlen(text), error);
    free(path);
    return ok;
}

bool tokenizer_builtin_save(const char *alphabet, const char *folder, Error *error) {
    char *text = builtin_tokenizer_json(alphabet, error);
    bool ok = text && save_text(folder, "tokenizer.json", text, error) &&
              save_text(folder, "tokenizer_config.json", BUILTIN_TOKENIZER_CONFIG, error);
    free(text);
    return ok;
}

typedef struct {
    const Tokenizer *tokenizer;
    TokenList *out;
    Error *error;
} Encoding;

typedef bool EncodeText(const Encoding *encoding, Follows follows, const char *text, size_t size);

// Takes out the added tokens of one kind, and leaves the text between them to `encode_between`.
static bool encode_around_added(const Encoding *encoding, bool normalized, Follows follows, const char *text,
                                size_t size, EncodeText *encode_between) {
    size_t at = 0;
    for (AddedMatch match; added_find(&encoding->tokenizer->added, normalized, text, size, at, &match);
         at = match.end, follows = FOLLOWS_ADDED) {
        if (!encode_between(encoding, follows, text + at, match.start - at))
            return false;
        PUSH(encoding->out, match.id);
    }
    return encode_between(encoding, follows, text + at, size - at);
}

static bool encode_words(const Encoding *encoding, Follows follows, const char *text, size_t size) {
    const Tokenizer *tokenizer = encoding->tokenizer;
    return splitter_encode(&tokenizer->splitter, &tokenizer->bpe, follows, text, size, encoding->out,
                           encoding->error);
}

static bool normalize_and_encode(const Encoding *encoding, Follows follows, const char *text, size_t size) {
    Buffer normal = {0};
    normalizer_apply(encoding->tokenizer->normalizer, follows, text, size, &normal);
    bool ok = encode_around_added(encoding, true, follows, buffer_text(&normal), normal.size, encode_words);
    buffer_free(&normal);
    return ok;
}

static bool check_text(const char *text, size_t size, Error *error) {
    if (size > MAX_TEXT_BYTES)
        return error_set(error, "the text is longer than %d MiB", MAX_TEXT_BYTES >> 20);
    size_t valid = utf8_valid_size(text, size);
    return valid == size || error_set(error, "the text is not valid UTF-8 at byte %zu", valid + 1);
}

// A failure leaves only `count_before` ids.
static bool encode(const Encoding *encoding, Follows follows, const char *text, size_t size,
                   size_t count_before) {
    bool ok = size == 0 || encode_around_added(encoding, false, follows, text, size, normalize_and_encode);
    if (!ok)
        encoding->out->count = count_before;
    return ok;
}

static void append_ids(TokenList *out, const TokenList *ids) {
    for (size_t i = 0; i < ids->count; i++)
        PUSH(out, ids->items[i]);
}

bool tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t size, bool add_special_tokens,
                      TokenList *out, Error *error) {
    size_t count_before = out->count;
    if (!check_text(text, size, error))
        return false;
    if (add_special_tokens)
        append_ids(out, &tokenizer->before);
    if (!encode(&(Encoding){tokenizer, out, error}, FOLLOWS_NOTHING, text, size, count_before))
        return false;
    if (add_special_tokens)
        append_ids(out, &tokenizer->after);
    return true;
}

bool tokenizer_encode_after(const Tokenizer *tokenizer, int32_t previous, const char *text, size_t size,
                            TokenList *out, Error *error) {
    if (!check_text(text, size, error))
        return false;
    size_t taken = previous < 0 ? 0 : added_spaces_after(&tokenizer->added, previous, text, size);
    return encode(&(Encoding){tokenizer, out, error}, previous < 0 ? FOLLOWS_TEXT : FOLLOWS_ADDED,
                  text + taken, size - taken, out->count);
}

static Token token_of(const Tokenizer *tokenizer, int32_t id) {
    return id >= 0 && id < tokenizer_size(tokenizer) ? tokenizer->tokens.items[id] : (Token){0};
}

static void decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, bool skip_special,
                   bool starts_text, Buffer *out) {
    VECTOR(Token) kept = {0};
    for (size_t i = 0; i < count; i++) {
        Token token = token_of(tokenizer, ids[i]);
        if (token.size > 0 && !(skip_special && token.special))
            PUSH(&kept, token);
    }
    decoder_join(tokenizer->decoder, buffer_text(&tokenizer->bytes), kept.items, kept.count, starts_text,
                 out);
    free(kept.items);
}

void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, bool skip_special,
                      Buffer *out) {
    decode(tokenizer, ids, count, skip_special, true, out);
}

void tokenizer_decode_after(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Buffer *out) {
    decode(tokenizer, ids, count, false, false, out);
}

const char *tokenizer_bytes(const Tokenizer *tokenizer, int32_t id, size_t *size) {
    Token token = token_of(tokenizer, id);
    *size = token.size;
    return buffer_text(&tokenizer->bytes) + token.offset;
}

bool tokenizer_is_added(const Tokenizer *tokenizer, int32_t id) {
    return token_of(tokenizer, id).added;
}

bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id) {
    return token_of(tokenizer, id).special;
}

static int32_t longest_added(const Tokenizer *tokenizer, const char *text, size_t size, bool at_end) {
    AddedToken longest = {.id = -1};
    for (size_t i = 0; i < tokenizer->added.list.count; i++) {
        Buffer content = tokenizer->added.list.items[i].content;
        if (content.size > longest.content.size && content.size <= size &&
            memcmp(at_end ? text + size - content.size : text, content.data, content.size) == 0)
            longest = tokenizer->added.list.items[i];
    }
    return longest.id;
}

int32_t tokenizer_added_at_start(const Tokenizer *tokenizer, const char *text, size_t size) {
    return longest_added(tokenizer, text, size, false);
}

int32_t tokenizer_added_at_end(const Tokenizer *tokenizer, const char *text, size_t size) {
    return longest_added(tokenizer, text, size, true);
}

int32_t tokenizer_find_added(const Tokenizer *tokenizer, const char *text) {
    for (size_t i = 0; i < tokenizer->added.list.count; i++)
        if (strcmp(tokenizer->added.list.items[i].content.data, text) == 0)
            return tokenizer->added.list.items[i].id;
    return -1;
}

void tokenizer_make_ordinary(Tokenizer *tokenizer, const char *text) {
    int32_t id = tokenizer_find_added(tokenizer, text);
    if (id >= 0)
        tokenizer->tokens.items[id].special = false;
}

size_t tokenizer_count_before_spaces(const Tokenizer *tokenizer, const int32_t *ids, size_t count) {
    for (size_t size = 0; count > 0; count--) {
        const char *bytes = tokenizer_bytes(tokenizer, ids[count - 1], &size);
        if (strspn(bytes, " \t\r\n") < size)
            break;
    }
    return count;
}

bool tokenizer_takes_any_text(const Tokenizer *tokenizer) {
    const Bpe *bpe = &tokenizer->bpe;
    for (size_t byte = 0; bpe->merge_count == 0 && !bpe->by_characters && byte < LENGTH(bpe->byte_ids);
         byte++)
        if (bpe->byte_ids[byte] < 0)
            return false;
    return true;
}

bool tokenizer_adds_spaces(const Tokenizer *tokenizer) {
    return tokenizer->normalizer.prepends || splitter_adds_spaces(&tokenizer->splitter);
}

int32_t tokenizer_size(const Tokenizer *tokenizer) {
    return (int32_t)tokenizer->tokens.count;
}

int32_t tokenizer_eos(const Tokenizer *tokenizer) {
    return tokenizer->eos;
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    added_free(&tokenizer->added);
    splitter_free(&tokenizer->splitter);
    bpe_free(&tokenizer->bpe);
    free(tokenizer->before.items);
    free(tokenizer->after.items);
    free(tokenizer->tokens.items);
    buffer_free(&tokenizer->bytes);
    free(tokenizer);
}
