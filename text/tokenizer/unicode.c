#include "text/tokenizer/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

// Whether `bytes` starts with a whole character. `*taken` is the size of it, or of its broken start.
static bool scan_character(const char *bytes, size_t size, size_t *taken) {
    uint8_t lead = (uint8_t)bytes[0];
    *taken = 1;
    if (lead < 0xc2 || lead > 0xf4)
        return lead < 0x80;
    size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    // The second byte's range rules out overlong forms, surrogates and all that is past U+10FFFF.
    uint8_t low = 0x80, high = 0xbf;
    if (lead == 0xe0 || lead == 0xf0)
        low = lead == 0xe0 ? 0xa0 : 0x90;
    if (lead == 0xed || lead == 0xf4)
        high = lead == 0xed ? 0x9f : 0x8f;
    for (; *taken < length; ++*taken, low = 0x80, high = 0xbf)
        if (*taken == size || (uint8_t)bytes[*taken] < low || (uint8_t)bytes[*taken] > high)
            return false;
    return true;
}

size_t utf8_valid_size(const char *bytes, size_t size) {
    size_t valid = 0, taken = 0;
    while (valid < size && scan_character(bytes + valid, size - valid, &taken))
        valid += taken;
    return valid;
}

void utf8_append_repaired(Buffer *out, const char *bytes, size_t size) {
    for (size_t at = 0, broken = 0; at < size; at += broken) {
        size_t valid = utf8_valid_size(bytes + at, size - at);
        buffer_append(out, bytes + at, valid);
        at += valid;
        if (at < size && !scan_character(bytes + at, size - at, &broken))
            buffer_append_text(out, "\xef\xbf\xbd");
    }
}

static void append_composed(Buffer *out, const char *text, size_t size) {
    uint8_t *composed = NULL;
    utf8proc_ssize_t length = utf8proc_map((const uint8_t *)text, (utf8proc_ssize_t)size, &composed,
                                           UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (length < 0)
        fatal("cannot normalise text: %s", utf8proc_errmsg(length));
    buffer_append(out, composed, (size_t)length);
    free(composed);
}

void utf8_append_nfc(Buffer *out, const char *text, size_t size) {
    // Some releases of utf8proc swallow this vowel after a Hangul syllable. It composes with
    // nothing, so the text may be cut before it.
    enum { JUNGSEONG_O_YAE = 0x11a7, FIRST_UNSTABLE = 0x300 };
    size_t start = 0;
    bool stable = true;
    for (size_t at = 0; at < size;) {
        size_t before = at;
        int32_t character = utf8_next(text, size, &at);
        stable = stable && character < FIRST_UNSTABLE;
        if (character == JUNGSEONG_O_YAE) {
            append_composed(out, text + start, before - start);
            start = before;
        }
    }
    if (stable)
        buffer_append(out, text, size);
    else
        append_composed(out, text + start, size - start);
}

int32_t utf8_next(const char *text, size_t size, size_t *offset) {
    int32_t character = 0;
    utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)text + *offset, (utf8proc_ssize_t)(size - *offset), &character);
    REQUIRE(length > 0);
    *offset += (size_t)length;
    return character;
}

int32_t utf8_previous(const char *text, size_t *offset) {
    size_t end = *offset;
    do
        --*offset;
    while (((uint8_t)text[*offset] & 0xc0) == 0x80);
    size_t start = *offset;
    return utf8_next(text, end, &start);
}

bool unicode_is_space(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, marks, digits, letter-like numbers, connectors and the two joiners.
bool unicode_is_word(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || character == 0x200c || character == 0x200d;
}

// Printable bytes stand for themselves. The others take the characters from U+0100 on, in order:
// 0 to 32, then 127 to 160, then the soft hyphen.
enum { SPELT_CONTROLS = 0x100, SPELT_DELETE = 0x121, SPELT_SOFT_HYPHEN = 0x143, SOFT_HYPHEN = 0xad };

static int32_t spell(int32_t byte) {
    if (byte <= ' ')
        return SPELT_CONTROLS + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return SPELT_DELETE + byte - 0x7f;
    return byte == SOFT_HYPHEN ? SPELT_SOFT_HYPHEN : byte;
}

// -1 if the character spells no byte.
static int32_t unspell(int32_t character) {
    if (character < SPELT_CONTROLS)
        return spell(character) == character ? character : -1;
    if (character < SPELT_DELETE)
        return character - SPELT_CONTROLS;
    if (character < SPELT_SOFT_HYPHEN)
        return character - SPELT_DELETE + 0x7f;
    return character == SPELT_SOFT_HYPHEN ? SOFT_HYPHEN : -1;
}

void spelling_append(Buffer *out, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint8_t encoded[4];
        buffer_append(out, encoded, (size_t)utf8proc_encode_char(spell((uint8_t)bytes[i]), encoded));
    }
}

void spelling_append_bytes(Buffer *out, const char *text) {
    size_t size = strlen(text), start = out->size;
    for (size_t at = 0; at < size;) {
        int32_t byte = unspell(utf8_next(text, size, &at));
        if (byte < 0) {
            buffer_truncate(out, start);
            buffer_append(out, text, size);
            return;
        }
        buffer_append(out, &(uint8_t){(uint8_t)byte}, 1);
    }
}
