#include "text/prompt_bound.h"

#include "base/random.h"
#include "text/conversation.h"

#include <string.h>
#include <xxhash.h>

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

static uint64_t hash_text(const char *text, size_t size, uint64_t seed) {
    return random_at(seed, XXH3_64bits(text, size));
}

// `ignored` counts as any other text would.
static uint64_t hash_value(const json_t *value, const json_t *ignored, uint64_t seed) {
    if (!value || value == ignored)
        return random_at(seed, UINT64_MAX - !value);
    seed = random_at(seed, json_typeof(value) + 8 * (json_array_size(value) + json_object_size(value)));
    if (json_is_string(value))
        return hash_text(json_string_value(value), json_string_length(value), seed);
    double number = json_number_value(value);
    if (json_is_number(value))
        return hash_text((const char *)&number, sizeof number, seed);
    for (size_t i = 0; i < json_array_size(value); i++)
        seed = hash_value(json_array_get(value, i), ignored, seed);
    for (void *at = json_object_iter((json_t *)value); at; at = json_object_iter_next((json_t *)value, at)) {
        const char *key = json_object_iter_key(at);
        seed = hash_value(json_object_iter_value(at), ignored, hash_text(key, strlen(key), seed));
    }
    return seed;
}

// A message's text, if it is ordinary. Anything else is part of the shape.
static const json_t *words_of(const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    size_t size = json_string_length(content);
    return size && strlen(json_string_value(content)) == size ? content : NULL;
}

// Renders the conversation with one letter for each text.
static int64_t measure_frame(const PromptBounder *bounder, const Prompt *prompt, const PromptFormat *format) {
    json_t *messages = json_deep_copy(prompt->messages);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (words_of(json_array_get(messages, i)))
            json_object_set_new(json_array_get(messages, i), "content", json_string("x"));
    Buffer text = {0};
    Error ignored;
    bool ok = bounder->chat_template &&
              conversation_render_prompt(bounder->chat_template, messages, prompt->tools,
                                         format->template_variables, &text, &ignored) &&
              text.size > 0 && strlen(text.data) == text.size;
    int64_t tokens = ok ? normal_bytes(text.data, text.size) : PROMPT_UNBOUNDED;
    buffer_free(&text);
    json_decref(messages);
    return tokens;
}

static int64_t count_special_tokens(const PromptBounder *bounder) {
    TokenList ids = {0};
    Error ignored;
    bool ok = tokenizer_encode(bounder->tokenizer, "", 0, true, &ids, &ignored);
    free(ids.items);
    return ok ? (int64_t)ids.count : PROMPT_UNBOUNDED;
}

static int64_t bound_of(PromptBounder *bounder, const Prompt *prompt, const PromptFormat *format) {
    int64_t tokens = prompt->messages ? 0 : normal_bytes(prompt->text, strlen(prompt->text));
    // The job's schemas outlast every row, so their address tells them apart.
    uint64_t shape = prompt->tools == format->tools ? random_mix((uintptr_t)prompt->tools)
                                                    : hash_value(prompt->tools, NULL, 0);
    for (size_t i = 0; i < json_array_size(prompt->messages); i++) {
        const json_t *message = json_array_get(prompt->messages, i), *words = words_of(message);
        shape = hash_value(message, words, shape);
        tokens += normal_bytes(json_string_value(words), json_string_length(words));
    }
    size_t slot = (shape >> 1) % PROMPT_SHAPES;
    shape |= 1; // unlike an empty slot
    if (bounder->seen[slot].shape != shape) {
        bounder->seen[slot].shape = shape;
        bounder->seen[slot].tokens =
            prompt->messages ? measure_frame(bounder, prompt, format) : count_special_tokens(bounder);
    }
    return tokens + bounder->seen[slot].tokens;
}

int32_t prompt_bound(PromptBounder *bounder, const json_t *row, const PromptFormat *format) {
    Prompt prompt;
    Error ignored;
    if (format->completion_key || !prompt_gather(&prompt, row, format, &ignored))
        return PROMPT_UNBOUNDED;
    int64_t tokens = bound_of(bounder, &prompt, format);
    prompt_free(&prompt);
    return tokens > 0 && tokens < PROMPT_UNBOUNDED ? (int32_t)tokens : PROMPT_UNBOUNDED;
}
