#include "envs/answer.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    int64_t numerator, denominator;
    bool too_long; // for the two fields above
} Number;

// The byte `offset` into the text, or NUL past its end.
static unsigned char peek(Span text, ptrdiff_t offset) {
    return offset < text.end - text.start ? (unsigned char)text.start[offset] : '\0';
}

static bool is_one_of(unsigned char byte, const char *set) {
    return byte && strchr(set, byte);
}

// Moves past `word` if the text begins with it.
static bool eat(Span *text, const char *word) {
    size_t size = strlen(word);
    if ((size_t)(text->end - text->start) < size || memcmp(text->start, word, size) != 0)
        return false;
    text->start += size;
    return true;
}

static int count_digits(Span text) {
    int count = 0;
    while (isdigit(peek(text, count)))
        count++;
    return count;
}

static void append_digit(Number *number, int64_t *part, int digit) {
    number->too_long |= __builtin_mul_overflow(*part, 10, part);
    number->too_long |= __builtin_add_overflow(*part, digit, part);
}

static void eat_digits(Span *text, Number *number) {
    while (isdigit(peek(*text, 0)))
        append_digit(number, &number->numerator, *text->start++ - '0');
}

static bool eat_thousands_separator(Span *text) {
    Span rest = *text;
    if (!(eat(&rest, ",\\!") || eat(&rest, "{,}") || eat(&rest, "\\,") || eat(&rest, ",")) ||
        count_digits(rest) != 3)
        return false;
    *text = rest;
    return true;
}

// Zeros at the end are left out, so that no count of them makes a number too long.
static void eat_decimals(Span *text, Number *number) {
    int count = count_digits(*text), significant = count;
    while (significant > 0 && text->start[significant - 1] == '0')
        significant--;
    for (int i = 0; i < significant; i++) {
        append_digit(number, &number->numerator, text->start[i] - '0');
        append_digit(number, &number->denominator, 0);
    }
    text->start += count;
}

// 12, 1,234.5 or .5
static bool eat_decimal(Span *text, Number *number) {
    *number = (Number){.denominator = 1};
    int leading = count_digits(*text);
    eat_digits(text, number);
    while (leading >= 1 && leading <= 3 && eat_thousands_separator(text))
        eat_digits(text, number);
    if (peek(*text, 0) != '.' || !isdigit(peek(*text, 1)))
        return leading > 0;
    text->start++;
    eat_decimals(text, number);
    return true;
}

static bool divide(Number *number, Number by) {
    if (by.numerator == 0)
        return false;
    number->too_long |= by.too_long;
    number->too_long |= __builtin_mul_overflow(number->numerator, by.denominator, &number->numerator);
    number->too_long |= __builtin_mul_overflow(number->denominator, by.numerator, &number->denominator);
    return true;
}

// A decimal, 3/4 or \frac{3}{4}
static bool eat_magnitude(Span *text, Number *number) {
    Number below;
    if (eat(text, "\\frac{") || eat(text, "\\dfrac{") || eat(text, "\\tfrac{"))
        return eat_decimal(text, number) && eat(text, "}{") && eat_decimal(text, &below) && eat(text, "}") &&
               divide(number, below);
    if (!eat_decimal(text, number))
        return false;
    Span rest = *text;
    if (eat(&rest, "/") && eat_decimal(&rest, &below) && divide(number, below))
        *text = rest;
    return true;
}

// Leaves the text as it was if it begins with no number.
static bool eat_number(Span *text, Number *number) {
    Span rest = *text;
    bool negative = eat(&rest, "-") || eat(&rest, "−");
    if (!eat(&rest, "\\$"))
        eat(&rest, "$");
    if (!eat_magnitude(&rest, number))
        return false;
    if (negative && !number->too_long)
        number->numerator = -number->numerator;
    *text = rest;
    return true;
}

// Without white space, dollars, bold marks or a full stop around it.
static Span bare(Span text) {
    while (eat(&text, "\\$") || eat(&text, "$") || eat(&text, "*") || isspace(peek(text, 0)))
        while (isspace(peek(text, 0)))
            text.start++;
    while (text.end > text.start && is_one_of((unsigned char)text.end[-1], " \t\r\n$*."))
        text.end--;
    return text;
}

// Up to the brace that closes one which is open at the start.
static bool find_braced(Span text, Span *inside) {
    int depth = 1;
    for (const char *at = text.start; at < text.end; at++) {
        depth += (*at == '{') - (*at == '}');
        if (depth == 0) {
            *inside = (Span){text.start, at};
            return true;
        }
    }
    return false;
}

static bool find_line(Span text, Span *line) {
    while (isspace(peek(text, 0)))
        text.start++;
    const char *end = memchr(text.start, '\n', (size_t)(text.end - text.start));
    *line = (Span){text.start, end ? end : text.end};
    return line->start < line->end;
}

bool answer_find_marked(Span text, Span *answer) {
    for (const char *at = text.end; at > text.start;) {
        Span rest = {--at, text.end};
        bool boxed = eat(&rest, "\\boxed{");
        if (!boxed && !eat(&rest, "####"))
            continue;
        if (boxed ? find_braced(rest, answer) : find_line(rest, answer))
            return true;
        text.end = at; // this mark was cut off before its answer, and is no part of an earlier one
    }
    return false;
}

bool answer_find_last_number(Span text, Span *answer) {
    bool found = false;
    for (Span rest = text; rest.start < rest.end;) {
        const char *start = rest.start;
        unsigned char before = start > text.start ? (unsigned char)start[-1] : ' ';
        // Straight after a word or a number, a dash is no sign and a point begins no decimal.
        bool joined =
            (isalnum(before) || is_one_of(before, ").")) && !isdigit(peek(rest, 0)) && *start != '\\';
        Number number;
        if (!joined && eat_number(&rest, &number)) {
            *answer = (Span){start, rest.start};
            found = true;
        } else {
            rest.start++;
        }
    }
    return found;
}

// "%", " apples" or "\text{ km}", but not "x", " or 5" or "\pi".
static bool is_unit(Span text) {
    if (isalpha(peek(text, 0)))
        return false;
    while (text.start < text.end) {
        if (eat(&text, "\\text{") || eat(&text, "\\%") || eat(&text, "\\,") || eat(&text, "\\ "))
            continue;
        if (!isalpha(peek(text, 0)) && !is_one_of(peek(text, 0), " %}/*$."))
            return false;
        text.start++;
    }
    return true;
}

static bool same_text(Span a, Span b) {
    for (;; a.start++, b.start++) {
        while (isspace(peek(a, 0)))
            a.start++;
        while (isspace(peek(b, 0)))
            b.start++;
        if (a.start == a.end || b.start == b.end)
            return a.start == a.end && b.start == b.end;
        if (*a.start != *b.start)
            return false;
    }
}

bool answer_equal(Span given, Span expected) {
    given = bare(given);
    expected = bare(expected);
    Span after_given = given, after_expected = expected;
    Number a, b;
    if (eat_number(&after_given, &a) && is_unit(after_given) && !a.too_long &&
        eat_number(&after_expected, &b) && after_expected.start == expected.end && !b.too_long)
        return (__int128)a.numerator * b.denominator == (__int128)b.numerator * a.denominator;
    return given.start < given.end && same_text(given, expected);
}
