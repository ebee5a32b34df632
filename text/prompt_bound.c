#include "text/prompt_bound.h"

#include "text/conversation.h"

#include <string.h>

// NFC may triple a character's bytes, but none from U+3000 to U+D7FF: Chinese, Japanese and Korean.
static int64_t normal_bytes(const char *text, size_t size) {
    uint8_t all = 0;
    for (size_t i = 0; i < size; i++)
        all |= (uint8_t)text[i];
    int64_t bytes = (int64_t)size;
    for (size_t i = 0; all >= 0x80 && i < size; i++) {
        uint8_t lead = (uint8_t)text[i];
        if (lead >= 0xc0 && (lead < 0xe3 || lead > 0xed))
            bytes += lead < 0xe0 ? 4 : lead < 0xf0 ? 6 : 8;
    }
    return bytes;
}

int32_t prompt_bound(const json_t *row, const PromptFormat *format, const Tokenizer *tokenizer,
                     const ChatTemplate *chat_template) {
    Prompt prompt;
    Error ignored;
    if (format->completion_key || !prompt_gather(&prompt, row, format, &ignored))
        return PROMPT_UNBOUNDED;
    // The ids of an empty text are those that the tokenizer adds to any, such as BOS.
    Buffer chat = {0};
    bool ok = prompt.messages ? chat_template &&
                                    conversation_render_prompt(chat_template, prompt.messages, prompt.tools,
                                                               prompt.variables, &chat, &ignored) &&
                                    strlen(buffer_text(&chat)) == chat.size
                              : tokenizer_encode(tokenizer, "", 0, true, &prompt.ids, &ignored);
    const char *text = prompt.messages ? buffer_text(&chat) : prompt.text;
    int64_t tokens = normal_bytes(text, strlen(text)) * (tokenizer_adds_spaces(tokenizer) ? 2 : 1) +
                     (int64_t)prompt.ids.count;
    buffer_free(&chat);
    prompt_free(&prompt);
    return ok && tokens > 0 && tokens < PROMPT_UNBOUNDED ? (int32_t)tokens : PROMPT_UNBOUNDED;
}
