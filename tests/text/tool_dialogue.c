// tool_dialogue FOLDER plays the episodes on its input, one JSON line each, with the model in FOLDER:
//   {"messages", "tools", "variables", "observation", "turns": [{"ids", "is_closed", "replies": [text]}]}
// It prints each one's {"ids", "messages", "quoted"}, or its {"error"}.
#include "text/dialogue.h"

#include <stdio.h>

typedef struct {
    DialogueFormat format;
    Prompt prompt;
    json_t *ids, *messages;
    int32_t quoted;
} Play;

static void give(Play *play, GivenTokens given) {
    for (size_t i = 0; i < given.ids.count; i++)
        json_array_append_new(play->ids, json_integer(given.ids.items[i]));
    play->quoted += given.quoted;
    free(given.ids.items);
}

static bool play_turn(Play *play, const json_t *turn, Error *error) {
    json_t *sampled = json_object_get(turn, "ids"), *replies = json_object_get(turn, "replies");
    size_t start = json_array_size(play->ids), count = start + json_array_size(sampled);
    json_array_extend(play->ids, sampled);
    int32_t *ids = NEW(int32_t, count);
    for (size_t i = 0; i < count; i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(play->ids, i));
    bool is_closed = !json_is_false(json_object_get(turn, "is_closed")), is_malformed;
    SampledTurn sample = {ids, start, count - is_closed, .is_first = json_array_size(play->messages) == 0};
    json_t *message = dialogue_read_turn(&play->format, &play->prompt, sample, &is_malformed);
    json_array_append_new(play->messages, message);
    for (size_t i = 0; i < json_array_size(replies); i++) {
        const char *name = call_name(json_array_get(json_object_get(message, "tool_calls"), i));
        json_array_append_new(
            play->messages, dialogue_reply(name ? name : "", json_string_value(json_array_get(replies, i))));
    }
    GivenTokens given = {0};
    bool ok = json_array_size(replies) == 0 || dialogue_join(&play->format, &play->prompt, play->messages,
                                                             ids[count - 1], is_closed, &given, error);
    give(play, given);
    free(ids);
    return ok;
}

static json_t *play_episode(const Tokenizer *tokenizer, const ChatTemplate *chat, const json_t *episode) {
    Play play = {.prompt = {.messages = json_object_get(episode, "messages"),
                            .tools = json_object_get(episode, "tools")},
                 .ids = json_array(),
                 .messages = json_array()};
    const char *observation = json_string_value(json_object_get(episode, "observation"));
    const json_t *turns = json_object_get(episode, "turns");
    Error error;
    GivenTokens given = {0};
    bool ok =
        dialogue_format_open(&play.format, tokenizer, chat, json_object_get(episode, "variables"), &error) &&
        dialogue_observe(&play.format, &play.prompt, observation ? observation : "", &given, &error);
    give(&play, given);
    for (size_t i = 0; ok && i < json_array_size(turns); i++)
        ok = play_turn(&play, json_array_get(turns, i), &error);
    json_t *result =
        json_pack("{so so si}", "ids", play.ids, "messages", play.messages, "quoted", play.quoted);
    if (!ok)
        json_object_set_new(result, "error", json_string(error.message));
    return result;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    Error error;
    ChatTemplate *chat = NULL;
    Tokenizer *tokenizer = tokenizer_load(argv[1], &error);
    if (!tokenizer || !chat_template_load(&chat, argv[1], &error))
        fatal("%s", error.message);
    for (json_t *episode; (episode = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(episode)) {
        json_t *result = play_episode(tokenizer, chat, episode);
        json_dumpf(result, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(result);
    }
    chat_template_free(chat);
    tokenizer_free(tokenizer);
    return EXIT_DONE;
}
