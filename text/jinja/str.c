#include "text/jinja/str.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum { REPLACEMENT_CHARACTER = 0xfffd };

Str str_of(const char *text) {
    return (Str){text, strlen(text)};
}

Str str_part(Str str, size_t from, size_t to) {
    REQUIRE(from <= to && to <= str.size);
    return (Str){str.data + from, to - from};
}

Str str_from(Str str, size_t from) {
    return str_part(str, from, str.size);
}

const char *str_terminated(Pass *pass, Str str) {
    return memcpy(pass_allocate(pass, str.size + 1), str.data, str.size);
}

bool str_equal(Str a, Str b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

bool str_is(Str str, const char *text) {
    return str_equal(str, str_of(text));
}

bool str_starts(Str str, Str prefix) {
    return prefix.size <= str.size && str_equal(str_part(str, 0, prefix.size), prefix);
}

bool str_ends(Str str, Str suffix) {
    return suffix.size <= str.size && str_equal(str_from(str, str.size - suffix.size), suffix);
}

ptrdiff_t str_find(Str str, Str part) {
    const char *found = memmem(str.data, str.size, part.data, part.size);
    return found ? found - str.data : -1;
}

ptrdiff_t str_find_last(Pass *pass, Str str, Str part) {
    for (ptrdiff_t at = (ptrdiff_t)str.size - (ptrdiff_t)part.size; at >= 0; at--) {
        pass_spend(pass, part.size / JINJA_BYTES_PER_STEP);
        if (str_starts(str_from(str, (size_t)at), part))
            return at;
    }
    return -1;
}

int32_t str_next(Str str, size_t *offset) {
    REQUIRE(*offset < str.size);
    int32_t code = 0;
    ptrdiff_t size =
        utf8proc_iterate((const uint8_t *)str.data + *offset, (ptrdiff_t)(str.size - *offset), &code);
    *offset += size > 0 ? (size_t)size : 1;
    return size > 0 ? code : REPLACEMENT_CHARACTER;
}

size_t str_length(Str str) {
    size_t length = 0;
    for (size_t at = 0; at < str.size; length++)
        str_next(str, &at);
    return length;
}

size_t str_offset(Str str, size_t index) {
    size_t at = 0;
    for (; index && at < str.size; index--)
        str_next(str, &at);
    return at;
}

bool code_is_space(int32_t code) {
    const utf8proc_property_t *property = utf8proc_get_property(code);
    return property->category == UTF8PROC_CATEGORY_ZS || property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
           property->bidi_class == UTF8PROC_BIDI_CLASS_B || property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

static Str last_character(Str str) {
    size_t at = str.size - 1;
    while (at && (str.data[at] & 0xc0) == 0x80)
        at--;
    return str_from(str, at);
}

// NULL `characters` stand for white space.
static bool is_stripped(Str character, const Str *characters) {
    return characters ? str_find(*characters, character) >= 0
                      : code_is_space(str_next(character, &(size_t){0}));
}

static Str strip(Str str, const Str *characters, Sides sides) {
    while (sides & SIDE_LEFT && str.size && is_stripped(str_part(str, 0, str_offset(str, 1)), characters))
        str = str_from(str, str_offset(str, 1));
    while (sides & SIDE_RIGHT && str.size && is_stripped(last_character(str), characters))
        str.size -= last_character(str).size;
    return str;
}

Str str_trim(Str str, Sides sides) {
    return strip(str, NULL, sides);
}

Str str_strip(Pass *pass, Str str, Str characters, Sides sides) {
    pass_spend(pass, str.size * (characters.size / JINJA_BYTES_PER_STEP));
    return strip(str, &characters, sides);
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

Str str_take_line(Str *rest, bool keep_end) {
    size_t end = 0;
    size_t next = 0;
    while (next < rest->size && !ends_line(str_next(*rest, &next)))
        end = next;
    if (str_starts(str_from(*rest, end), str_of("\r\n")))
        next++;
    Str line = str_part(*rest, 0, keep_end ? next : end);
    *rest = str_from(*rest, next);
    return line;
}

Str str_replace(Pass *pass, Str str, Str old, Str replacement, int64_t limit) {
    StrBuilder out = {.pass = pass};
    for (int64_t done = 0; done != limit; done++) {
        // An empty `old` matches once before each character, and once at the end.
        bool must_advance = !old.size && done;
        ptrdiff_t at = must_advance ? (ptrdiff_t)str_offset(str, 1) : str_find(str, old);
        if (at < 0 || (must_advance && !str.size))
            break;
        str_add(&out, str_part(str, 0, (size_t)at));
        str_add(&out, replacement);
        str = str_from(str, (size_t)at + old.size);
    }
    str_add(&out, str);
    return str_built(&out);
}

void str_add(StrBuilder *builder, Str str) {
    if (str.size > JINJA_MAX_TEXT - builder->size)
        pass_fail(builder->pass, "a text grows past %d MiB", JINJA_MAX_TEXT >> 20);
    builder->data = pass_grow(builder->pass, builder->data, &builder->capacity, builder->size + str.size, 1);
    memcpy(builder->data + builder->size, str.data, str.size);
    builder->size += str.size;
}

void str_add_text(StrBuilder *builder, const char *text) {
    str_add(builder, str_of(text));
}

void str_add_code(StrBuilder *builder, int32_t code) {
    uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char(code, bytes);
    str_add(builder, (Str){(const char *)bytes, size});
}

void str_add_repeated(StrBuilder *builder, Str str, int64_t times) {
    for (int64_t i = 0; str.size && i < times; i++)
        str_add(builder, str);
}

void str_add_format(StrBuilder *builder, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    REQUIRE(size >= 0 && (size_t)size < sizeof text);
    str_add(builder, (Str){text, (size_t)size});
}

Str str_built(const StrBuilder *builder) {
    return builder->data ? (Str){builder->data, builder->size} : str_of("");
}
