#include "text/tokenizer/vocabulary.h"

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
    decoder_define(tokenizer->decoder, spelling, &tokenizer->bytes, token);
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

// As in transformers, a token that the model lacks takes the next id, whichever its file gives it.
static bool list_token(const Reading *reading, const char *content) {
    Tokenizer *tokenizer = reading->tokenizer;
    json_int_t id = (json_int_t)tokenizer->tokens.count;
    if (tokenizer->added.list.count == TOKENIZER_MAX_ADDED)
        return error_set(reading->error, "there are more than %d added tokens", TOKENIZER_MAX_ADDED);
    const json_t *known = json_object_get(reading->vocabulary, content);
    if (!known && !define_token(tokenizer, id, content, reading->error))
        return false;
    json_object_set_new(reading->places, content, json_integer((json_int_t)tokenizer->added.list.count));
    PUSH(&tokenizer->added.list, (AddedToken){.id = (int32_t)(known ? json_integer_value(known) : id)});
    return true;
}

// transformers decodes a normalized token as it finds it, with the mark in front.
static void respell(Tokenizer *tokenizer, const AddedToken *token) {
    char *spelling = string_format("%s%s", token->normalized ? SPACE_MARK : "", token->content.data);
    decoder_define(tokenizer->decoder, spelling, &tokenizer->bytes, &tokenizer->tokens.items[token->id]);
    free(spelling);
}

// A later description of the same token replaces its flags.
static bool add_token(const Reading *reading, const json_t *flags, bool special) {
    const char *content = token_content(flags);
    if (!*content)
        return error_set(reading->error, "an added token has no content");
    if (!find_added(reading, content) && !list_token(reading, content))
        return false;
    AddedToken *token = find_added(reading, content);
    REQUIRE(token);
    token->normalized = field_flag(flags, "normalized", !special);
    token->single_word = field_flag(flags, "single_word", false);
    token->lstrip = field_flag(flags, "lstrip", false);
    token->rstrip = field_flag(flags, "rstrip", false);
    buffer_truncate(&token->content, 0);
    normalizer_apply(token->normalized ? reading->tokenizer->normalizer : (Normalizer){0}, FOLLOWS_TEXT,
                     content, strlen(content), &token->content);
    if (reading->tokenizer->normalizer.prepends)
        respell(reading->tokenizer, token);
    reading->tokenizer->tokens.items[token->id].added = true;
    reading->tokenizer->tokens.items[token->id].special |= special;
    return true;
}

static bool is_named(const TokenizerConfig *config, const char *content) {
    for (void *at = json_object_iter(config->named); at; at = json_object_iter_next(config->named, at))
        if (strcmp(token_content(json_object_iter_value(at)), content) == 0)
            return true;
    return false;
}

typedef struct {
    long long id;
    const json_t *token;
} Numbered;

static int compare_ids(const void *left, const void *right) {
    long long a = ((const Numbered *)left)->id, b = ((const Numbered *)right)->id;
    return (a > b) - (a < b);
}

// `by_id` has the form of added_tokens_decoder.
static bool add_in_order(const Reading *reading, const TokenizerConfig *config, json_t *by_id) {
    Numbered *list = NEW(Numbered, json_object_size(by_id) + 1);
    size_t count = 0;
    bool ok = true;
    for (void *at = json_object_iter(by_id); ok && at; at = json_object_iter_next(by_id, at), count++) {
        char *end = NULL;
        list[count] = (Numbered){strtoll(json_object_iter_key(at), &end, 10), json_object_iter_value(at)};
        ok = !*end || error_set(reading->error, "the id of the added token \"%s\" is not a whole number",
                                token_content(list[count].token));
    }
    qsort(list, count, sizeof *list, compare_ids);
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *token = list[i].token;
        bool special = field_flag(token, "special", false);
        ok = add_token(reading, token, special);
        if (ok && !special && is_named(config, token_content(token)))
            reading->tokenizer->tokens.items[find_added(reading, token_content(token))->id].special = true;
    }
    free(list);
    return ok;
}

// `list` is that of tokenizer.json. A class reads it only if the config has no list of its own.
static bool read_added_tokens(const Reading *reading, const json_t *list, const TokenizerConfig *config) {
    json_t *configured = json_object_get(config->settings, "added_tokens_decoder");
    json_t *by_id = json_copy(configured ? configured : config->added);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        json_t *token = json_array_get(list, i);
        char *id = string_format("%lld", (long long)json_number_value(json_object_get(token, "id")));
        if (!configured)
            json_object_set(by_id, id, token);
        ok = config->class || add_token(reading, token, field_flag(token, "special", false));
        free(id);
    }
    ok = ok && add_in_order(reading, config, by_id);
    json_decref(by_id);
    return ok;
}

// A class's default is left out where the model has no embedding for it, or the class does not apply.
static bool is_wanted(const Reading *reading, const TokenizerConfig *config, const json_t *token) {
    const json_t *size = json_object_get(token, "vocab_size");
    if (!size || !config->class)
        return !size;
    return json_is_null(size) || (json_int_t)reading->tokenizer->tokens.count < json_integer_value(size) ||
           json_object_get(reading->vocabulary, token_content(token));
}

static bool add_special(const Reading *reading, const TokenizerConfig *config, const json_t *token) {
    const char *content = token_content(token);
    if (!find_added(reading, content) && (!*content || !is_wanted(reading, config, token)))
        return true;
    if (!config->class || !config->class->resets_flags)
        return find_added(reading, content) || add_token(reading, token, true);
    json_t *plain = json_string(content);
    bool ok = add_token(reading, plain, true);
    json_decref(plain);
    return ok;
}

static int32_t id_of_named(const Reading *reading, const TokenizerConfig *config, const char *name) {
    const AddedToken *token = find_added(reading, token_content(json_object_get(config->named, name)));
    return token ? token->id : -1;
}

static bool read_special_tokens(const Reading *reading, const TokenizerConfig *config) {
    for (void *at = json_object_iter(config->named); at; at = json_object_iter_next(config->named, at))
        if (!add_special(reading, config, json_object_iter_value(at)))
            return false;
    for (size_t i = 0; i < json_array_size(config->extra); i++)
        if (!add_special(reading, config, json_array_get(config->extra, i)))
            return false;
    reading->tokenizer->bos = id_of_named(reading, config, "bos_token");
    reading->tokenizer->eos = id_of_named(reading, config, "eos_token");
    return true;
}

bool vocabulary_read(Tokenizer *tokenizer, const json_t *file, const TokenizerConfig *config, Error *error) {
    Reading reading = {tokenizer, json_object_get(json_object_get(file, "model"), "vocab"), json_object(),
                       error};
    bool ok = read_model_tokens(&reading) &&
              read_added_tokens(&reading, json_object_get(file, "added_tokens"), config) &&
              read_special_tokens(&reading, config);
    json_decref(reading.places);
    tokenizer->added.normal_prefix = tokenizer->normalizer.prepends ? SPACE_MARK : "";
    if (ok)
        added_index(&tokenizer->added);
    return ok;
}
