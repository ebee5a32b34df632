// What a model and its tools write. Parts: a sampled turn, and a tool's reply.
#include "tests/fuzz/fuzz.h"
#include "text/dialogue.h"
#include "text/dialogue/quoting.h"

#include <string.h>

enum { END_TOKEN = 256 };

static const char TEMPLATE[] =
    "{% for m in messages %}{{ m.role }} {{ m.name }}: {{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|endoftext|>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}";

static const char TOOLS[] = "[{\"name\": \"f\", \"parameters\": {\"properties\": {\"a\": {\"type\": "
                            "[\"integer\", \"number\", \"boolean\", \"null\", \"object\", \"array\"]}}}}]";

static DialogueFormat open_format(void) {
    static Tokenizer *tokenizer;
    static ChatTemplate *chat;
    Error error;
    if (!tokenizer) {
        tokenizer = tokenizer_builtin(NULL, &error);
        fuzz_write("chat_template.jinja", (FuzzBytes){TEMPLATE, strlen(TEMPLATE)});
        REQUIRE(chat_template_load(&chat, fuzz_folder(), &error));
    }
    DialogueFormat format;
    REQUIRE(dialogue_format_open(&format, tokenizer, chat, NULL, &error));
    return format;
}

// Whatever the reply and the tool's name, the only end token is the template's.
static void answer(const DialogueFormat *format, json_t *turn, FuzzBytes reply) {
    const json_t *call = json_array_get(json_object_get(turn, "tool_calls"), 0);
    Buffer text = {0};
    text_append_bounded(&text, reply.data, reply.size, 200);
    Prompt prompt = {.messages = json_pack("[{ssss}]", "role", "user", "content", "Hi")};
    json_t *messages =
        json_pack("[Oo]", turn, dialogue_reply(call ? call_name(call) : "f", buffer_text(&text)));
    GivenTokens given;
    Error error;
    REQUIRE(dialogue_join(format, &prompt, messages, END_TOKEN, true, &given, &error));
    int ends = 0;
    for (size_t i = 0; i < given.ids.count; i++)
        ends += given.ids.items[i] == END_TOKEN;
    REQUIRE(ends == 1);
    free(given.ids.items);
    json_decref(messages);
    prompt_free(&prompt);
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size), sampled = fuzz_part(&rest);
    DialogueFormat format = open_format();
    int32_t *ids = NEW(int32_t, sampled.size);
    for (size_t i = 0; i < sampled.size; i++)
        ids[i] = (uint8_t)sampled.data[i];
    Prompt prompt = {.tools = json_loads(TOOLS, 0, NULL)};
    for (size_t form = 0; form < CALL_FORM_COUNT; form++) {
        format.form = &CALL_FORMS[form];
        bool is_malformed;
        json_t *turn =
            dialogue_read_turn(&format, &prompt, (SampledTurn){ids, 0, sampled.size}, &is_malformed);
        REQUIRE(json_is_string(json_object_get(turn, "content")));
        answer(&format, turn, rest);
        json_decref(turn);
    }
    prompt_free(&prompt);
    free(ids);
    return 0;
}
