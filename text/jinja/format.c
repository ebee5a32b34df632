#include "text/jinja/format.h"

#include "text/jinja/print.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PRECISION = 6 };

static Value argument_at(Pass *pass, const List *arguments, size_t index) {
    if (index >= arguments->count)
        pass_fail(pass, "too few arguments for the format");
    return arguments->items[index];
}

// `spec` follows a percent sign. Returns what follows the conversion.
static Str add_conversion(StrBuilder *out, Str spec, Value argument) {
    Pass *pass = out->pass;
    bool has_precision =
        spec.size >= 3 && spec.data[0] == '.' && isdigit((unsigned char)spec.data[1]) && spec.data[2] == 'f';
    if (has_precision || str_starts(spec, str_of("f")))
        str_add_format(out, "%.*f", has_precision ? spec.data[1] - '0' : DEFAULT_PRECISION,
                       value_need_real(pass, argument));
    else if (str_starts(spec, str_of("s")))
        str_add(out, value_text(pass, argument));
    else if (str_starts(spec, str_of("r")))
        value_add_repr(out, argument);
    else if (str_starts(spec, str_of("d")))
        value_add_repr(out, value_int(value_need_int(pass, argument)));
    else
        pass_fail(pass, "unknown format '%%%.*s'", (int)str_offset(spec, 4), spec.data);
    return str_from(spec, has_precision ? 3 : 1);
}

Str value_format_percent(Pass *pass, Value pattern, Value arguments) {
    if (pattern.markup)
        pass_fail(pass, "formatting a string from 'safe' or 'escape' is not supported");
    List given = arguments.kind == VALUE_TUPLE ? *arguments.list : (List){&arguments, 1, 1};
    StrBuilder out = {.pass = pass};
    Str rest = value_text(pass, pattern);
    size_t used = 0;
    for (ptrdiff_t at = 0; (at = str_find(rest, str_of("%"))) >= 0;) {
        bool doubled = str_starts(str_from(rest, (size_t)at), str_of("%%"));
        str_add(&out, str_part(rest, 0, (size_t)at + doubled));
        rest = str_from(rest, (size_t)at + 1 + doubled);
        if (!doubled)
            rest = add_conversion(&out, rest, argument_at(pass, &given, used++));
    }
    if (used < given.count)
        pass_fail(pass, "too many arguments for the format");
    str_add(&out, rest);
    return str_built(&out);
}

static Value field_value(Pass *pass, Str field, const List *positional, const Dict *named, size_t *used) {
    if (!field.size)
        return argument_at(pass, positional, (*used)++);
    const char *name = str_terminated(pass, field);
    if (strspn(name, "0123456789") == field.size)
        return argument_at(pass, positional, strtoull(name, NULL, 10));
    Value value = value_lookup(pass, named, value_string(field));
    if (value.kind == VALUE_ABSENT)
        pass_fail(pass, "unknown format '{%s}'", name);
    return value;
}

Str value_format_braces(Pass *pass, Str pattern, const List *positional, const Dict *named) {
    StrBuilder out = {.pass = pass};
    size_t used = 0;
    while (pattern.size) {
        char first = pattern.data[0];
        bool is_brace = first == '{' || first == '}';
        if (!is_brace || (pattern.size > 1 && pattern.data[1] == first)) {
            str_add(&out, str_part(pattern, 0, 1));
            pattern = str_from(pattern, is_brace ? 2 : 1);
            continue;
        }
        ptrdiff_t close = str_find(pattern, str_of("}"));
        if (close <= 0)
            pass_fail(pass, "a single '%c' in the format", first);
        Str field = str_part(pattern, 1, (size_t)close);
        str_add(&out, value_text(pass, field_value(pass, field, positional, named, &used)));
        pattern = str_from(pattern, (size_t)close + 1);
    }
    return str_built(&out);
}
