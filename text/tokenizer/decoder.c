#include "text/tokenizer/decoder.h"

#include "text/tokenizer/fields.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/unicode.h"

#include <stdlib.h>

static bool read_spaces(Decoder *decoder, const json_t *step) {
    if (!field_equals(step, "type", "Metaspace"))
        return step_replaces(step, SPACE_MARK, " ");
    decoder->strips_marks = !field_equals(step, "prepend_scheme", "never");
    return field_equals(step, "replacement", SPACE_MARK);
}

static bool take_step(const json_t *steps, size_t *at, const char *type) {
    bool is_there = field_equals(json_array_get(steps, *at), "type", type);
    *at += is_there;
    return is_there;
}

static bool strips_one_space(const json_t *step) {
    return field_equals(step, "content", " ") && json_number_value(json_object_get(step, "start")) == 1 &&
           json_number_value(json_object_get(step, "stop")) == 0;
}

bool decoder_read(Decoder *decoder, const json_t *description, Error *error) {
    decoder->byte_level = field_equals(description, "type", "ByteLevel");
    if (decoder->byte_level || read_spaces(decoder, description))
        return true;
    const json_t *steps = json_object_get(description, "decoders");
    size_t at = read_spaces(decoder, json_array_get(steps, 0));
    if (at > 0) {
        decoder->byte_fallback = take_step(steps, &at, "ByteFallback");
        decoder->strips_space = take_step(steps, &at, "Fuse") &&
                                strips_one_space(json_array_get(steps, at)) && take_step(steps, &at, "Strip");
    }
    return (at > 0 && at == json_array_size(steps)) ||
           error_set(error,
                     "the decoder \"%s\" is not supported here, only ByteLevel, or SentencePiece's Replace, "
                     "ByteFallback, Fuse and Strip in that order",
                     field_text(json_array_size(steps) ? json_array_get(steps, at) : description, "type"));
}

static bool spells_byte(const char *spelling) {
    return strncmp(spelling, "<0x", 3) == 0 && strspn(spelling + 3, "0123456789ABCDEFabcdef") == 2 &&
           strcmp(spelling + 5, ">") == 0;
}

void decoder_define(Decoder decoder, const char *spelling, Buffer *bytes, Token *token) {
    token->offset = bytes->size;
    token->is_byte = decoder.byte_fallback && spells_byte(spelling);
    token->has_mark = strstr(spelling, SPACE_MARK) != NULL;
    if (decoder.byte_level)
        spelling_append_bytes(bytes, spelling);
    else if (token->is_byte)
        buffer_append(bytes, &(uint8_t){(uint8_t)strtol(spelling + 3, NULL, 16)}, 1);
    else
        append_replaced(bytes, spelling, strlen(spelling), SPACE_MARK, " ");
    token->size = bytes->size - token->offset;
}

// As in transformers, one broken sequence turns each of a run of byte tokens into U+FFFD.
static void end_run(Buffer *text, size_t start) {
    size_t size = text->size - start;
    if (utf8_valid_size(buffer_text(text) + start, size) == size)
        return;
    buffer_truncate(text, start);
    while (size-- > 0)
        buffer_append_text(text, "\xef\xbf\xbd");
}

void decoder_join(Decoder decoder, const char *bytes, const Token *tokens, size_t count, bool starts_text,
                  Buffer *out) {
    Buffer text = {0};
    size_t run = 0;
    for (size_t i = 0; i < count; i++) {
        if (!tokens[i].is_byte)
            end_run(&text, run);
        if (i == 0 && starts_text && decoder.strips_marks && tokens[i].has_mark)
            append_replaced(&text, bytes + tokens[i].offset, tokens[i].size, " ", "");
        else
            buffer_append(&text, bytes + tokens[i].offset, tokens[i].size);
        run = tokens[i].is_byte ? run : text.size;
    }
    end_run(&text, run);
    size_t start = starts_text && decoder.strips_space && buffer_text(&text)[0] == ' ';
    utf8_append_repaired(out, buffer_text(&text) + start, text.size - start);
    buffer_free(&text);
}
