#include "text/jinja/literals.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static int32_t read_hex(Pass *pass, const char *at, size_t digits) {
    for (size_t i = 0; i < digits; i++)
        if (!isxdigit((unsigned char)at[i]))
            pass_fail(pass, "an escape lacks some of its %zu hexadecimal digits", digits);
    long code = strtol(str_terminated(pass, (Str){at, digits}), NULL, 16);
    if (code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        pass_fail(pass, "the escape %.*s is no character", (int)digits, at);
    return (int32_t)code;
}

// `at` follows a backslash. Returns how many bytes belong to the escape.
static size_t add_escape(StrBuilder *out, const char *at) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (letter)
        str_add_code(out, meanings[letter - letters]);
    if (letter || *at == '\n')
        return 1;
    if (*at == 'x' || *at == 'u' || *at == 'U') {
        size_t digits = *at == 'x' ? 2 : 4 << (*at == 'U');
        str_add_code(out, read_hex(out->pass, at + 1, digits));
        return 1 + digits;
    }
    if (*at == 'N' || *at & 0x80)
        pass_fail(out->pass, "a backslash before N or before non-ASCII text is not supported");
    size_t octal_digits = 0;
    int32_t code = 0;
    for (; octal_digits < 3 && at[octal_digits] >= '0' && at[octal_digits] <= '7'; octal_digits++)
        code = 8 * code + at[octal_digits] - '0';
    str_add_code(out, octal_digits ? code : '\\');
    return octal_digits;
}

size_t lex_string(Pass *pass, Str rest, Value *out) {
    StrBuilder string = {.pass = pass};
    for (size_t at = 1; at < rest.size; at++) {
        if (rest.data[at] == rest.data[0]) {
            *out = value_string(str_built(&string));
            return at + 1;
        }
        if (rest.data[at] == '\\')
            at += add_escape(&string, rest.data + at + 1);
        else
            str_add(&string, str_part(rest, at, at + 1));
    }
    pass_fail(pass, "the string is never closed");
}

static const char *skip_digits(const char *at) {
    while (isdigit((unsigned char)at[*at == '_']))
        at++;
    return at;
}

static const char *skip_fraction_and_exponent(const char *at) {
    if (at[0] == '.' && isdigit((unsigned char)at[1]))
        at = skip_digits(at + 1);
    if (at[0] != 'e' && at[0] != 'E')
        return at;
    const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    return isdigit((unsigned char)*exponent) ? skip_digits(exponent) : at;
}

size_t lex_number(Pass *pass, Str rest, bool integer_only, Value *out) {
    const char *whole_end = skip_digits(rest.data);
    const char *end = integer_only ? whole_end : skip_fraction_and_exponent(whole_end);
    Str written = str_part(rest, 0, (size_t)(end - rest.data));
    const char *digits = str_terminated(pass, str_replace(pass, written, str_of("_"), str_of(""), -1));
    errno = 0;
    *out = end == whole_end ? value_int(strtoll(digits, NULL, 10)) : value_float(strtod(digits, NULL));
    if (end == whole_end && errno)
        pass_fail(pass, "%s does not fit in 64 bits", digits);
    return written.size;
}
