#include "text/jinja/print.h"

#include "base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum { MOST_DIGITS = 17, FIRST_FIXED_EXPONENT = -4, LAST_FIXED_EXPONENT = 15 };

// The number is digits[0].digits[1...] times ten to the `exponent`.
typedef struct {
    char digits[32];
    int exponent;
} Decimal;

static bool reads_back(const Decimal *decimal, double real) {
    char text[64];
    snprintf(text, sizeof text, "0.%se%d", decimal->digits, decimal->exponent + 1);
    return strtod(text, NULL) == real;
}

static Decimal shortest_decimal(double real) {
    for (int count = 1;; count++) {
        char text[32];
        snprintf(text, sizeof text, "%#.*e", count - 1, real);
        Decimal decimal = {{text[0]}, (int)strtol(text + count + 2, NULL, 10)};
        memcpy(decimal.digits + 1, text + 2, (size_t)count - 1);
        if (count == MOST_DIGITS || reads_back(&decimal, real))
            return decimal;
        // The gap above a power of two is twice that below, so the farther decimal may read back too.
        if (decimal.digits[count - 1]++ != '9' && reads_back(&decimal, real))
            return decimal;
    }
}

static void add_float(StrBuilder *out, double real) {
    if (signbit(real) && !isnan(real))
        str_add_text(out, "-");
    if (!isfinite(real)) {
        str_add_text(out, isnan(real) ? "nan" : "inf");
        return;
    }
    Decimal decimal = shortest_decimal(fabs(real));
    const char *digits = decimal.digits;
    int count = (int)strlen(digits);
    int whole = decimal.exponent + 1;
    if (decimal.exponent < FIRST_FIXED_EXPONENT || decimal.exponent > LAST_FIXED_EXPONENT)
        str_add_format(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, decimal.exponent);
    else if (whole <= 0)
        str_add_format(out, "0.%.*s%s", -whole, "000", digits);
    else if (whole >= count)
        str_add_format(out, "%s%.*s.0", digits, whole - count, "000000000000000");
    else
        str_add_format(out, "%.*s.%s", whole, digits, digits + whole);
}

static bool is_printable(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    // The separators and the control classes come last.
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static void add_quoted_code(StrBuilder *out, int32_t code, char quote) {
    if (code == quote || code == '\\')
        str_add_format(out, "\\%c", code);
    else if (code == '\n')
        str_add_text(out, "\\n");
    else if (code == '\r')
        str_add_text(out, "\\r");
    else if (code == '\t')
        str_add_text(out, "\\t");
    else if (is_printable(code))
        str_add_code(out, code);
    else if (code <= 0xff)
        str_add_format(out, "\\x%02x", code);
    else
        str_add_format(out, code <= 0xffff ? "\\u%04x" : "\\U%08x", code);
}

static void add_quoted(StrBuilder *out, Str string) {
    char quote = str_find(string, str_of("'")) >= 0 && str_find(string, str_of("\"")) < 0 ? '"' : '\'';
    str_add_code(out, quote);
    for (size_t at = 0; at < string.size;)
        add_quoted_code(out, str_next(string, &at), quote);
    str_add_code(out, quote);
}

// `keys` is NULL but for a dict.
static void add_items(StrBuilder *out, const char *open, const List *keys, const List *items,
                      const char *close) {
    pass_enter(out->pass);
    str_add_text(out, open);
    for (size_t i = 0; i < items->count; i++) {
        str_add_text(out, i ? ", " : "");
        if (keys) {
            value_add_repr(out, keys->items[i]);
            str_add_text(out, ": ");
        }
        value_add_repr(out, items->items[i]);
    }
    str_add_text(out, close);
    pass_leave(out->pass);
}

void value_add_repr(StrBuilder *out, Value value) {
    switch (value.kind) {
    case VALUE_UNDEFINED:
        str_add_text(out, "Undefined");
        break;
    case VALUE_NONE:
        str_add_text(out, "None");
        break;
    case VALUE_BOOL:
        str_add_text(out, value.integer ? "True" : "False");
        break;
    case VALUE_INT:
        str_add_format(out, "%" PRId64, value.integer);
        break;
    case VALUE_FLOAT:
        add_float(out, value.real);
        break;
    case VALUE_STRING:
        str_add_text(out, value.markup ? "Markup(" : "");
        add_quoted(out, value.string);
        str_add_text(out, value.markup ? ")" : "");
        break;
    case VALUE_LIST:
        add_items(out, "[", NULL, value.list, "]");
        break;
    case VALUE_TUPLE:
        add_items(out, "(", NULL, value.list, value.list->count == 1 ? ",)" : ")");
        break;
    case VALUE_DICT:
        add_items(out, "{", &value.dict->keys, &value.dict->values, "}");
        break;
    case VALUE_NAMESPACE:
        add_items(out, "<Namespace {", &value.dict->keys, &value.dict->values, "}>");
        break;
    default:
        pass_fail(out->pass, "printing a %s is not supported", value_type_name(value));
    }
}

Str value_text(Pass *pass, Value value) {
    if (value.kind == VALUE_STRING)
        return value.string;
    StrBuilder out = {.pass = pass};
    if (value.kind != VALUE_UNDEFINED)
        value_add_repr(&out, value);
    return str_built(&out);
}

Value value_escape(Pass *pass, Value value) {
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    Str text = value_text(pass, value);
    for (size_t i = 0; !value.markup && i < LENGTH(entities); i++)
        text = str_replace(pass, text, str_of(entities[i][0]), str_of(entities[i][1]), -1);
    return (Value){.kind = VALUE_STRING, .markup = true, .string = text};
}

Str value_indentation(Pass *pass, Value width) {
    if (width.kind == VALUE_STRING)
        return width.string;
    StrBuilder spaces = {.pass = pass};
    str_add_repeated(&spaces, str_of(" "), value_need_int(pass, width));
    return str_built(&spaces);
}
