// Gives each id its token: first the model's, then those that the two files add.
#include "text/tokenizer/fields.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/unicode.h"

typedef struct {
    Tokenizer *tokenizer;
    json_t *vocabulary;
    json_t *places; // an added token's content -> its index in the list
    Error *error;
} Reading;

static bool define_token(Tokenizer *tokenizer, json_int_t id, const char *spelling, Error *error) {
    if (id < 0 || id >= TOKENIZER_MAX_IDS)
        return error_set(error, "the id of \"%s\" is not from 0 to %d", spelling, TOKENIZER_MAX_IDS - 1);
    while (tokenizer->tokens.count <= (size_t)id)
        PUSH(&tokenizer->tokens, (Token){0});
    Token *token = &tokenizer->tokens.items[id];
    if (token->size)
        return error_set(error, "\"%s\" has the id %lld, as another token does", spelling, (long long)id);
    token->offset = tokenizer->bytes.size;
    spelling_append_bytes(&tokenizer->bytes, spelling);
    token->size = tokenizer->bytes.size - token->offset;
    return true;
}

static bool read_model_tokens(const Reading *reading) {
    json_t *vocabulary = reading->vocabulary;
    if (json_object_size(vocabulary) == 0)
        return error_set(reading->error, "the model has no vocabulary");
    for (void *at = json_object_iter(vocabulary); at; at = json_object_iter_next(vocabulary, at)) {
        const json_t *id = json_object_iter_value(at);
        if (!define_token(reading->tokenizer, json_is_integer(id) ? json_integer_value(id) : -1,
                          json_object_iter_key(at), reading->error))
            return false;
    }
    return true;
}

static AddedToken *find_added(const Reading *reading, const char *content) {
    const json_t *place = json_object_get(reading->places, content);
    return place ? &reading->tokenizer->added.list.items[json_integer_value(place)] : NULL;
}

// A token that the model lacks takes `id`.
static bool list_token(const Reading *reading, const char *content, json_int_t id) {
    Tokenizer *tokenizer = reading->tokenizer;
    if (tokenizer->added.list.count == TOKENIZER_MAX_ADDED)
        return error_set(reading->error, "there are more than %d added tokens", TOKENIZER_MAX_ADDED);
    const json_t *known = json_object_get(reading->vocabulary, content);
    if (!known && !define_token(tokenizer, id, content, reading->error))
        return false;
    json_object_set_new(reading->places, content, json_integer((json_int_t)tokenizer->added.list.count));
    PUSH(&tokenizer->added.list, (AddedToken){.id = (int32_t)(known ? json_integer_value(known) : id)});
    return true;
}

// A later description of the same token replaces its flags.
static bool add_token(const Reading *reading, const char *content, json_int_t id, const json_t *flags,
                      bool special) {
    if (!*content)
        return error_set(reading->error, "an added token has no content");
    if (!find_added(reading, content) && !list_token(reading, content, id))
        return false;
    AddedToken *token = find_added(reading, content);
    REQUIRE(token);
    token->normalized = field_flag(flags, "normalized", !special);
    token->single_word = field_flag(flags, "single_word", false);
    token->lstrip = field_flag(flags, "lstrip", false);
    token->rstrip = field_flag(flags, "rstrip", false);
    buffer_truncate(&token->content, 0);
    if (token->normalized && reading->tokenizer->nfc)
        utf8_append_nfc(&token->content, content, strlen(content));
    else
        buffer_append_text(&token->content, content);
    reading->tokenizer->tokens.items[token->id].special |= special;
    return true;
}

static bool add_described(const Reading *reading, const json_t *token, json_int_t id) {
    return add_token(reading, field_text(token, "content"), id, token, field_flag(token, "special", false));
}

static bool read_added_tokens(const Reading *reading, const json_t *list, json_t *by_id) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *token = json_array_get(list, i), *id = json_object_get(token, "id");
        if (!add_described(reading, token, json_is_integer(id) ? json_integer_value(id) : -1))
            return false;
    }
    for (void *at = json_object_iter(by_id); at; at = json_object_iter_next(by_id, at)) {
        char *end = NULL;
        json_int_t id = strtoll(json_object_iter_key(at), &end, 10);
        if (!add_described(reading, json_object_iter_value(at), *end ? -1 : id))
            return error_wrap(reading->error, "added_tokens_decoder of tokenizer_config.json");
    }
    return true;
}

// tokenizer_config.json names a token by its text, or by an object that holds it.
static const char *named_content(const json_t *token) {
    return json_is_string(token) ? json_string_value(token) : field_text(token, "content");
}

static bool add_named(const Reading *reading, const json_t *token) {
    const char *content = named_content(token);
    return !*content || find_added(reading, content) ||
           add_token(reading, content, (json_int_t)reading->tokenizer->tokens.count, token, true);
}

// The order is that in which transformers numbers those that are new.
static bool read_named_tokens(const Reading *reading, const json_t *config) {
    static const char *const NAMES[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    static const char *const LISTS[] = {"extra_special_tokens", "additional_special_tokens"};
    for (size_t i = 0; i < LENGTH(NAMES); i++)
        if (!add_named(reading, json_object_get(config, NAMES[i])))
            return false;
    for (size_t i = 0; i < LENGTH(LISTS); i++) {
        const json_t *list = json_object_get(config, LISTS[i]);
        for (size_t j = 0; j < json_array_size(list); j++)
            if (!add_named(reading, json_array_get(list, j)))
                return false;
    }
    const AddedToken *eos = find_added(reading, named_content(json_object_get(config, "eos_token")));
    reading->tokenizer->eos = eos ? eos->id : -1;
    return true;
}

bool vocabulary_read(Tokenizer *tokenizer, const json_t *file, const json_t *config, Error *error) {
    Reading reading = {tokenizer, json_object_get(json_object_get(file, "model"), "vocab"), json_object(),
                       error};
    bool ok = read_model_tokens(&reading) &&
              read_added_tokens(&reading, json_object_get(file, "added_tokens"),
                                json_object_get(config, "added_tokens_decoder")) &&
              read_named_tokens(&reading, config);
    json_decref(reading.places);
    if (ok)
        added_index(&tokenizer->added);
    return ok;
}
