// tool_tokenizer FOLDER answers each JSON line of its input with one line:
//   {"text": ..., "special": bool} gives the ids, {"ids": [...], "special": bool} the text,
//   {"turn_end": FOLDER} the token that ends a turn in that folder's template, and {} the size and the EOS.
// tool_tokenizer --builtin FOLDER [ALPHABET] saves the built-in tokenizer there, and answers with it.
#include "text/conversation.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

static json_t *encode(const Tokenizer *tokenizer, const json_t *text, bool special) {
    Error error;
    TokenList ids = {0};
    bool ok =
        tokenizer_encode(tokenizer, json_string_value(text), json_string_length(text), special, &ids, &error);
    json_t *reply = ok ? json_array() : json_pack("{ss}", "error", error.message);
    for (size_t i = 0; i < ids.count; i++)
        json_array_append_new(reply, json_integer(ids.items[i]));
    free(ids.items);
    return reply;
}

static json_t *decode(const Tokenizer *tokenizer, const json_t *list, bool special) {
    TokenList ids = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        PUSH(&ids, (int32_t)json_integer_value(json_array_get(list, i)));
    Buffer text = {0};
    tokenizer_decode(tokenizer, ids.items, ids.count, !special, &text);
    json_t *reply = json_stringn(buffer_text(&text), text.size);
    REQUIRE(reply); // Jansson takes only valid UTF-8
    buffer_free(&text);
    free(ids.items);
    return reply;
}

static json_t *turn_end(const Tokenizer *tokenizer, const char *folder) {
    ChatTemplate *chat = NULL;
    Error error;
    REQUIRE(chat_template_load(&chat, folder, &error));
    json_t *reply = json_integer(conversation_turn_end(chat, tokenizer, false));
    chat_template_free(chat);
    return reply;
}

static json_t *answer(const Tokenizer *tokenizer, const json_t *request) {
    bool special = json_is_true(json_object_get(request, "special"));
    if (json_object_get(request, "text"))
        return encode(tokenizer, json_object_get(request, "text"), special);
    if (json_object_get(request, "ids"))
        return decode(tokenizer, json_object_get(request, "ids"), special);
    if (json_object_get(request, "turn_end"))
        return turn_end(tokenizer, json_string_value(json_object_get(request, "turn_end")));
    return json_pack("{sisi}", "size", tokenizer_size(tokenizer), "eos", tokenizer_eos(tokenizer));
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 2);
    Error error;
    Tokenizer *tokenizer = NULL;
    if (strcmp(argv[1], "--builtin") != 0)
        tokenizer = tokenizer_load(argv[1], &error);
    else if (tokenizer_builtin_save(argv[3], argv[2], &error))
        tokenizer = tokenizer_builtin(argv[3], &error);
    if (!tokenizer) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_BAD_INPUT;
    }
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        json_t *reply = answer(tokenizer, request);
        json_dumpf(reply, stdout, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(reply);
        json_decref(request);
    }
    tokenizer_free(tokenizer);
    return EXIT_DONE;
}
