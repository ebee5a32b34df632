// Chat templates. Parts: chat_template.jinja, the messages, tokenizer_config.json, special_tokens_map.json.
#include "tests/fuzz/fuzz.h"
#include "text/chat.h"

static void render(ChatTemplate *chat, FuzzBytes conversation) {
    json_t *messages = json_loadb(conversation.data, conversation.size, 0, NULL);
    if (!messages)
        messages = json_pack("[{ssss}]", "role", "user", "content", "Hi");
    json_t *tools = json_pack("[{sss{ss}}]", "type", "function", "function", "name", "add");
    Buffer text = {0};
    Error error;
    chat_template_set_time(chat, 0);
    if (!chat_template_render(chat, messages, tools, true, NULL, &text, &error))
        REQUIRE(text.size == 0);
    buffer_free(&text);
    json_decref(tools);
    json_decref(messages);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size);
    fuzz_write_optional("chat_template.jinja", fuzz_part(&rest));
    FuzzBytes conversation = fuzz_part(&rest);
    fuzz_write_optional("tokenizer_config.json", fuzz_part(&rest));
    fuzz_write_optional("special_tokens_map.json", rest);
    ChatTemplate *chat = NULL;
    Error error;
    if (chat_template_load(&chat, fuzz_folder(), &error) && chat)
        render(chat, conversation);
    chat_template_free(chat);
    return 0;
}
