#include "text/data/json_parse.h"

#include "base/memory.h"
#include "text/data/row.h"
#include "text/tokenizer/unicode.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <utf8proc.h>

typedef struct {
    Stretch text;
    Buffer scratch; // a stack: the key of each open object, then the text at hand
    int depth;
    Error *error;
} Parser;

static int peek(const Parser *parser) {
    return parser->text.at < parser->text.end ? (uint8_t)*parser->text.at : -1;
}

static bool accept(Parser *parser, char byte) {
    bool found = peek(parser) == byte;
    parser->text.at += found;
    return found;
}

void json_skip_space(Stretch *text) {
    while (text->at < text->end &&
           (*text->at == ' ' || *text->at == '\n' || *text->at == '\r' || *text->at == '\t'))
        text->at++;
}

bool json_expected(Stretch text, const char *what, Error *error) {
    static const char *const slips[][2] = {{"'", "JSON takes double quotes"},
                                           {"\u201c", "JSON takes straight quotes"},
                                           {"\u201d", "JSON takes straight quotes"},
                                           {"\u00a0", "this is a no-break space"},
                                           {"/", "JSON has no comments"},
                                           {"#", "JSON has no comments"},

                                           {"True", "JSON writes true"},
                                           {"False", "JSON writes false"},
                                           {"None", "JSON writes null"}};
    if (text.at == text.end)
        return error_set(error, "%s expected, but the file ends", what);
    for (size_t i = 0; i < LENGTH(slips); i++)
        if (stretch_skip(&text, slips[i][0]))
            return error_set(error, "%s expected; %s", what, slips[i][1]);
    return error_set(error, "%s expected", what);
}

static bool is_plain(int byte) {
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

// Most of a file is plain ASCII within strings, so this tests eight bytes at a time.
static void skip_plain(Parser *parser) {
    const uint64_t ones = 0x0101010101010101U;
    for (uint64_t word; stretch_size(parser->text) >= sizeof word; parser->text.at += sizeof word) {
        memcpy(&word, parser->text.at, sizeof word);
        uint64_t flags =
            word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if (flags & ones * 0x80)
            break;
    }
    while (is_plain(peek(parser)))
        parser->text.at++;
}

// The four digits of \uXXXX, or -1.
static int32_t read_unit(Parser *parser) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, parser->text.at++) {
        int byte = peek(parser), letter = byte | 0x20;
        if (!(byte >= '0' && byte <= '9') && !(letter >= 'a' && letter <= 'f'))
            return -1;
        unit = 16 * unit + (byte <= '9' ? byte - '0' : letter - 'a' + 10);
    }
    return unit;
}

// What follows a backslash, or -1.
static int32_t read_escape(Parser *parser) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++)
        if (accept(parser, letters[i]))
            return meanings[i];
    int32_t unit = accept(parser, 'u') ? read_unit(parser) : -1;
    if (unit < 0) {
        error_format(parser->error, "a backslash must be doubled, unless it begins an escape");
        return -1;
    }
    if (unit < 0xd800 || unit > 0xdfff)
        return unit;
    int32_t low = unit < 0xdc00 && stretch_skip(&parser->text, "\\u") ? read_unit(parser) : -1;
    if (low >= 0xdc00 && low <= 0xdfff)
        return 0x10000 + (unit - 0xd800) * 0x400 + (low - 0xdc00);
    error_format(parser->error, "\\u%04x is half of a character", unit);
    return -1;
}

// Moves over text that stands for itself.
static bool skip_literal_text(Parser *parser) {
    for (skip_plain(parser); peek(parser) >= 0x80; skip_plain(parser)) {
        const char *start = parser->text.at;
        while (peek(parser) >= 0x80)
            parser->text.at++;
        size_t size = (size_t)(parser->text.at - start), valid = utf8_valid_size(start, size);
        parser->text.at = start + valid;
        if (valid < size)
            return error_set(parser->error, "the text is not UTF-8; save the file as UTF-8");
    }
    return true;
}

// From after the opening quote. It appends the text to `out`, unless that is NULL.
static bool read_text(Parser *parser, Buffer *out, bool is_key) {
    for (;;) {
        const char *start = parser->text.at;
        if (!skip_literal_text(parser))
            return false;
        if (out)
            buffer_append(out, start, (size_t)(parser->text.at - start));
        if (accept(parser, '"'))
            return true;
        if (!accept(parser, '\\'))
            return peek(parser) < 0 || peek(parser) == '\n' || peek(parser) == '\r'
                       ? json_expected(parser->text, "a closing quote", parser->error)
                       : error_set(parser->error,
                                   "a tab or a control character must be written as an escape");
        int32_t character = read_escape(parser);
        if (character < 0 || (is_key && character == 0))
            return character == 0 && error_set(parser->error, "a key holds a NUL character");
        uint8_t bytes[4];
        if (out)
            buffer_append(out, bytes, (size_t)utf8proc_encode_char(character, bytes));
    }
}

static bool read_string(Parser *parser, json_t **out) {
    size_t start = parser->scratch.size;
    if (!read_text(parser, out ? &parser->scratch : NULL, false))
        return false;
    if (out) {
        *out = json_stringn_nocheck(parser->scratch.data + start, parser->scratch.size - start);
        buffer_truncate(&parser->scratch, start);
    }
    return true;
}

static bool read_digits(Parser *parser) {
    const char *start = parser->text.at;
    while (peek(parser) >= '0' && peek(parser) <= '9')
        parser->text.at++;
    return parser->text.at > start || json_expected(parser->text, "a digit", parser->error);
}

static json_t *make_number(const char *text) {
    if (strpbrk(text, ".eE")) {
        double real = strtod(text, NULL);
        return isfinite(real) ? json_real(real) : json_null();
    }
    errno = 0;
    json_int_t integer = strtoll(text, NULL, 10);
    return errno ? json_string(text) : json_integer(integer);
}

static bool read_number(Parser *parser, json_t **out) {
    const char *start = parser->text.at;
    accept(parser, '-');
    if (!(accept(parser, '0') || read_digits(parser)) || (accept(parser, '.') && !read_digits(parser)))
        return false;
    if (accept(parser, 'e') || accept(parser, 'E')) {
        if (!accept(parser, '+'))
            accept(parser, '-');
        if (!read_digits(parser))
            return false;
    }
    if (out) {
        size_t top = parser->scratch.size;
        buffer_append(&parser->scratch, start, (size_t)(parser->text.at - start));
        *out = make_number(parser->scratch.data + top);
        buffer_truncate(&parser->scratch, top);
    }
    return true;
}

static json_t *read_word(Stretch *text) {
    static const char *const nulls[] = {"null", "NaN", "Infinity", "-Infinity"};
    if (stretch_skip(text, "true"))
        return json_true();
    if (stretch_skip(text, "false"))
        return json_false();
    for (size_t i = 0; i < LENGTH(nulls); i++)
        if (stretch_skip(text, nulls[i]))
            return json_null();
    return NULL;
}

static bool read_value(Parser *parser, const char *const *keys, json_t **out);

static bool read_member(Parser *parser, const char *const *keys, json_t *object) {
    size_t key = parser->scratch.size;
    if (!accept(parser, '"'))
        return json_expected(parser->text, "a key in quotes", parser->error);
    if (!read_text(parser, object ? &parser->scratch : NULL, true))
        return false;
    json_skip_space(&parser->text);
    if (!accept(parser, ':'))
        return json_expected(parser->text, "':'", parser->error);
    json_t *value = NULL;
    bool wanted = object && row_keys_need(keys, parser->scratch.data + key);
    bool ok = read_value(parser, NULL, wanted ? &value : NULL);
    if (value)
        json_object_set_new_nocheck(object, parser->scratch.data + key, value);
    if (object)
        buffer_truncate(&parser->scratch, key);
    return ok;
}

static bool read_item(Parser *parser, json_t *array) {
    json_t *value = NULL;
    bool ok = read_value(parser, NULL, array ? &value : NULL);
    if (value)
        json_array_append_new(array, value);
    return ok;
}

// From after the opening bracket. `container` is NULL to check alone.
static bool read_contents(Parser *parser, char closing, const char *const *keys, json_t *container) {
    if (parser->depth == JSON_PARSE_MAX_DEPTH)
        return error_set(parser->error, "values are nested more than %d deep", JSON_PARSE_MAX_DEPTH);
    json_skip_space(&parser->text);
    if (accept(parser, closing))
        return true;
    parser->depth++;
    do {
        json_skip_space(&parser->text);
        if (peek(parser) == closing)
            return error_set(parser->error, "a comma stands before '%c'", closing);
        if (!(closing == '}' ? read_member(parser, keys, container) : read_item(parser, container)))
            return false;
        json_skip_space(&parser->text);
    } while (accept(parser, ','));
    parser->depth--;
    return accept(parser, closing) ||
           json_expected(parser->text, closing == '}' ? "',' or '}'" : "',' or ']'", parser->error);
}

// After a failure too, `*out` may hold something to release.
static bool read_value(Parser *parser, const char *const *keys, json_t **out) {
    json_skip_space(&parser->text);
    int first = peek(parser);
    if (accept(parser, '"'))
        return read_string(parser, out);
    if (accept(parser, '{') || accept(parser, '[')) {
        if (out)
            *out = first == '{' ? json_object() : json_array();
        return read_contents(parser, first == '{' ? '}' : ']', keys, out ? *out : NULL);
    }
    bool is_digit = first >= '0' && first <= '9';
    json_t *word = is_digit ? NULL : read_word(&parser->text);
    if (word && out)
        *out = word;
    if (word)
        return true;
    return is_digit || first == '-' ? read_number(parser, out)
                                    : json_expected(parser->text, "a value", parser->error);
}

bool json_parse(Stretch *text, const char *const *keys, json_t **out, Error *error) {
    Parser parser = {*text, .error = error};
    json_t *value = NULL;
    bool ok = read_value(&parser, keys, out ? &value : NULL);
    if (!ok)
        json_decref(value);
    if (out)
        *out = ok ? value : NULL;
    buffer_free(&parser.scratch);
    *text = parser.text;
    return ok;
}
