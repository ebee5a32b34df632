// Takes two answers apart in step: lists, sets, unions, equations, tuples, intervals and matrices.
#include "base/memory.h"
#include "envs/builtin/math/answer.h"
#include "envs/builtin/math/latex.h"
#include "envs/builtin/math/scalar.h"
#include "envs/builtin/number.h"

// Longer or deeper answers compare as text, which bounds the work.
enum { MAX_BYTES = 1024, MAX_ITEMS = 32, MAX_DEPTH = 6 };

typedef struct {
    Formula items[2 * MAX_ITEMS]; // room for both signs of each \pm
    int count;
} Items;

static int bracket_step(unsigned char byte) {
    return is_one_of(byte, "([{") - is_one_of(byte, ")]}");
}

// Cuts at each separator outside brackets. What would give too many items stays whole.
static void split(Formula whole, const char *separator, Items *out) {
    out->count = 0;
    int depth = 0;
    const char *start = whole.text.start;
    for (TextSpan rest = whole.text; span_size(rest) > 0 && out->count < MAX_ITEMS;) {
        const char *at = rest.start;
        if (depth == 0 && *at == separator[0] && latex_eat(&rest, separator)) {
            out->items[out->count++] = (Formula){span_trim((TextSpan){start, at}), whole.sign};
            start = rest.start;
        } else {
            depth += bracket_step((unsigned char)*rest.start++);
        }
    }
    if (out->count == MAX_ITEMS) {
        out->count = 0;
        start = whole.text.start;
    }
    out->items[out->count++] = (Formula){span_trim((TextSpan){start, whole.text.end}), whole.sign};
}

// Strips `open` and `close` if they are a pair around all of the text.
static bool unwrap(Formula *formula, const char *open, const char *close) {
    TextSpan inside = formula->text;
    if (!span_eat(&inside, open) || span_size(inside) < strlen(close))
        return false;
    inside.end -= strlen(close);
    if (!span_is((TextSpan){inside.end, formula->text.end}, close))
        return false;
    int depth = 0;
    for (const char *at = inside.start; at < inside.end && depth >= 0; at++)
        depth += bracket_step((unsigned char)*at);
    if (depth == 0)
        formula->text = span_trim(inside);
    return depth == 0;
}

static bool equal(Formula given, Formula expected, int depth);

static bool equal_in_any_order(const Items *given, const Items *expected, int depth) {
    bool used[LENGTH(given->items)] = {0};
    if (given->count != expected->count)
        return false;
    for (int i = 0; i < expected->count; i++) {
        int match = 0;
        while (match < given->count &&
               (used[match] || !equal(given->items[match], expected->items[i], depth)))
            match++;
        if (match == given->count)
            return false;
        used[match] = true;
    }
    return true;
}

// Each separator cuts what the one before it left.
static bool equal_in_order(Formula given, Formula expected, const char *const *separators, int depth) {
    if (!*separators)
        return equal(given, expected, depth);
    Items a, b;
    split(given, *separators, &a);
    split(expected, *separators, &b);
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same = equal_in_order(a.items[i], b.items[i], separators + 1, depth);
    return same;
}

// A set and a bare list are the same, and an item with \pm stands for two.
static void list_members(Formula whole, Items *out) {
    bool is_set = unwrap(&whole, "\\{", "\\}");
    TextSpan rest = whole.text;
    Rational number;
    out->items[0] = whole;
    out->count = 1;
    if (is_set || !number_eat(&rest, &number) || span_find(rest, ",")) // 58,500 is one number
        split(whole, ",", out);
    for (int i = out->count - 1; i >= 0 && whole.sign == 0; i--)
        if (span_find(out->items[i].text, "\\pm")) {
            out->items[i].sign = 1;
            out->items[out->count++] = (Formula){out->items[i].text, -1};
        }
}

// Strips "x =" or "x \in", and gives the name; 0 if there is none.
static unsigned char strip_name(Formula *formula) {
    TextSpan rest = formula->text;
    unsigned char name = span_peek(rest, 0);
    if (!isalpha(name))
        return 0;
    rest.start++;
    if (!latex_eat(&rest, "=") && !latex_eat(&rest, "\\in"))
        return 0;
    formula->text = span_trim(rest);
    return name;
}

// The name may be left out on one side, but may not differ.
static bool strip_names(Formula *given, Formula *expected) {
    Formula a = *given, b = *expected;
    unsigned char a_name = strip_name(&a), b_name = strip_name(&b);
    if ((a_name && b_name ? a_name != b_name : !a_name && !b_name) || span_find(a.text, "=") ||
        span_find(b.text, "="))
        return false;
    *given = a;
    *expected = b;
    return true;
}

static bool equal_as_equations(Formula given, Formula expected) {
    Items a, b;
    split(given, "=", &a);
    split(expected, "=", &b);
    return a.count == 2 && b.count == 2 && scalar_same_equation(a.items, b.items);
}

static bool equal_as_arrays(Formula given, Formula expected, int depth) {
    static const struct {
        const char *open, *close, *separators[3];
    } shapes[] = {{"(", ")", {","}},
                  {"[", "]", {","}},
                  {"(", "]", {","}},
                  {"[", ")", {","}},
                  {"\\begin{pmatrix}", "\\end{pmatrix}", {"\\\\", "&"}}};
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        Formula a = given, b = expected;
        if (unwrap(&a, shapes[i].open, shapes[i].close) && unwrap(&b, shapes[i].open, shapes[i].close))
            return equal_in_order(a, b, shapes[i].separators, depth);
    }
    return false;
}

static bool equal(Formula given, Formula expected, int depth) {
    if (span_size(given.text) == 0)
        return false;
    if (scalar_same_text(given.text, expected.text) &&
        (given.sign == expected.sign || !span_find(given.text, "\\pm")))
        return true;
    if (depth++ == MAX_DEPTH)
        return false;
    if (strip_names(&given, &expected))
        return equal(given, expected, depth);
    Items a, b;
    list_members(given, &a);
    list_members(expected, &b);
    if (a.count == 1 && b.count == 1) {
        given = a.items[0];
        expected = b.items[0];
        split(given, "\\cup", &a);
        split(expected, "\\cup", &b);
    }
    if (a.count > 1 || b.count > 1)
        return equal_in_any_order(&a, &b, depth);
    return equal_as_equations(given, expected) || equal_as_arrays(given, expected, depth) ||
           scalar_equal(given, expected);
}

// Without white space, dollars, bold marks or a full stop around it.
static TextSpan bare(TextSpan text) {
    while (span_eat(&text, "\\$") || span_eat(&text, "$") || span_eat(&text, "*") ||
           isspace(span_peek(text, 0)))
        span_skip_spaces(&text);
    while (text.end > text.start && is_one_of((unsigned char)text.end[-1], " \t\r\n$*."))
        text.end--;
    return text;
}

// "%", " apples" or "\text{ km}", but not "x", " or 5" or "\pi".
static bool is_unit(TextSpan text) {
    if (isalpha(span_peek(text, 0)))
        return false;
    while (text.start < text.end) {
        if (span_eat(&text, "\\text{") || span_eat(&text, "\\%") || span_eat(&text, "\\,") ||
            span_eat(&text, "\\ "))
            continue;
        if (!isalpha(span_peek(text, 0)) && !is_one_of(span_peek(text, 0), " %}/*$."))
            return false;
        text.start++;
    }
    return true;
}

// Only beside a bare number may a unit be plain words: elsewhere they could be variables.
static bool is_number_with_unit(TextSpan given, TextSpan expected) {
    Rational a, b;
    return number_eat(&expected, &b) && span_size(expected) == 0 && number_eat(&given, &a) &&
           is_unit(given) && rational_equal(a, b);
}

static Formula normalized(TextSpan text, Buffer *storage) {
    latex_normalize(text, storage);
    return (Formula){span_trim(span_of(storage->data, storage->size))};
}

bool answer_equal(TextSpan given, TextSpan expected) {
    given = bare(given);
    expected = bare(expected);
    if (span_size(given) == 0)
        return false;
    if (is_number_with_unit(given, expected) || scalar_same_text(given, expected))
        return true;
    if (span_size(given) > MAX_BYTES || span_size(expected) > MAX_BYTES)
        return false;
    Buffer storage[2] = {0};
    Formula a = normalized(given, &storage[0]), b = normalized(expected, &storage[1]);
    bool same = is_number_with_unit(given, b.text) || equal(a, b, 0);
    buffer_free(&storage[0]);
    buffer_free(&storage[1]);
    return same;
}
