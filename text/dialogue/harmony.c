#include "text/dialogue/harmony.h"

#include "text/dialogue/scanning.h"

static const char START[] = "<|start|>", MESSAGE[] = "<|message|>", END[] = "<|end|>";

// What follows the first `word`, or NULL.
static const char *after(const char *word, const char *text, const char *end) {
    const char *found = memmem(text, (size_t)(end - text), word, strlen(word));
    return found ? found + strlen(word) : NULL;
}

// The template writes the recipient before the channel, and the model mostly after it.
static void read_header(HarmonyMessage *message, const char *header) {
    const char *end = message->body, *recipient = after("to=", header, end);
    if (recipient) { // MESSAGE ends both scans
        skip_word(&recipient, "functions.");
        message->recipient = recipient;
        message->recipient_size = strcspn(recipient, "<" SPACES);
    }
    message->is_answer = !recipient && after(HARMONY_CHANNEL "final", header, end);
}

HarmonyMessage harmony_read(const char **at, const char *end, bool in_reasoning) {
    const char *start = *at, *next = after(END, start, end);
    *at = next ? next : end;
    HarmonyMessage message = {.end = next ? next - strlen(END) : end};
    message.body = after(MESSAGE, start, message.end);
    if (message.body)
        read_header(&message, start);
    else if (after(HARMONY_CHANNEL, start, message.end) || after(START, start, message.end))
        message.body = message.end;
    else
        message = (HarmonyMessage){start, message.end, .is_answer = !in_reasoning};
    return message;
}

bool harmony_opens_reasoning(const char *prompt, const char *end) {
    const char *last = NULL;
    for (const char *at = prompt; (at = after(START, at, end));)
        last = at;
    return last && after(HARMONY_CHANNEL "analysis", last, end) && !after(END, last, end);
}

int32_t harmony_call_token(const Tokenizer *tokenizer) {
    bool has_channels = tokenizer_find_added(tokenizer, HARMONY_CHANNEL) >= 0 &&
                        tokenizer_find_added(tokenizer, MESSAGE) >= 0;
    return has_channels ? tokenizer_find_added(tokenizer, "<|call|>") : -1;
}

void harmony_keep_tags(Tokenizer *tokenizer) {
    static const char *const TAGS[] = {START, HARMONY_CHANNEL, "<|constrain|>", MESSAGE, END};
    for (size_t i = 0; harmony_call_token(tokenizer) >= 0 && i < LENGTH(TAGS); i++)
        tokenizer_make_ordinary(tokenizer, TAGS[i]);
}
