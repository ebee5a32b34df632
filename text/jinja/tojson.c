#include "text/jinja/tojson.h"

#include "text/jinja/compare.h"
#include "text/jinja/print.h"

#include <math.h>
#include <string.h>

typedef struct {
    StrBuilder out;
    bool ensure_ascii, sort_keys, indented;
    Str indent, item_separator, key_separator;
    int level;
} Writer;

static void write_value(Writer *writer, Value value);

static void write_escape(StrBuilder *out, int32_t code) {
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *found = code > 0 && code < 0x80 ? strchr(special, code) : NULL;
    if (found)
        str_add_format(out, "\\%c", letters[found - special]);
    else if (code <= 0xffff)
        str_add_format(out, "\\u%04x", code);
    else
        str_add_format(out, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
}

static void write_string(Writer *writer, Str string) {
    str_add_text(&writer->out, "\"");
    for (size_t at = 0; at < string.size;) {
        int32_t code = str_next(string, &at);
        if (code < ' ' || code == '"' || code == '\\' || (writer->ensure_ascii && code > '~'))
            write_escape(&writer->out, code);
        else
            str_add_code(&writer->out, code);
    }
    str_add_text(&writer->out, "\"");
}

static void write_scalar(StrBuilder *out, Value value) {
    value_need_defined(out->pass, value);
    if (value.kind == VALUE_NONE)
        str_add_text(out, "null");
    else if (value.kind == VALUE_BOOL)
        str_add_text(out, value.integer ? "true" : "false");
    else if (value.kind == VALUE_FLOAT && isnan(value.real))
        str_add_text(out, "NaN");
    else if (value.kind == VALUE_FLOAT && isinf(value.real))
        str_add_text(out, value.real < 0 ? "-Infinity" : "Infinity");
    else if (value_is_number(value))
        value_add_repr(out, value);
    else
        pass_fail(out->pass, "a %s cannot be written as JSON", value_type_name(value));
}

static void write_key(Writer *writer, Value key) {
    if (key.kind == VALUE_STRING) {
        write_string(writer, key.string);
    } else {
        str_add_text(&writer->out, "\"");
        write_scalar(&writer->out, key);
        str_add_text(&writer->out, "\"");
    }
    str_add(&writer->out, writer->key_separator);
}

static void break_line(Writer *writer) {
    if (!writer->indented)
        return;
    str_add_text(&writer->out, "\n");
    str_add_repeated(&writer->out, writer->indent, writer->level);
}

// `keys` is NULL for an array.
static void write_items(Writer *writer, const List *keys, const List *items) {
    pass_enter(writer->out.pass);
    str_add_text(&writer->out, keys ? "{" : "[");
    writer->level++;
    for (size_t i = 0; i < items->count; i++) {
        if (i)
            str_add(&writer->out, writer->item_separator);
        break_line(writer);
        if (keys)
            write_key(writer, keys->items[i]);
        write_value(writer, items->items[i]);
    }
    writer->level--;
    if (items->count)
        break_line(writer);
    str_add_text(&writer->out, keys ? "}" : "]");
    pass_leave(writer->out.pass);
}

static void write_dict(Writer *writer, Dict dict) {
    if (writer->sort_keys) {
        dict.values = value_sort(writer->out.pass, dict.values, dict.keys, false);
        dict.keys = value_sort(writer->out.pass, dict.keys, dict.keys, false);
    }
    write_items(writer, &dict.keys, &dict.values);
}

static void write_value(Writer *writer, Value value) {
    if (value.kind == VALUE_STRING)
        write_string(writer, value.string);
    else if (value.kind == VALUE_LIST || value.kind == VALUE_TUPLE)
        write_items(writer, NULL, value.list);
    else if (value.kind == VALUE_DICT)
        write_dict(writer, *value.dict);
    else
        write_scalar(&writer->out, value);
}

Str value_to_json(Pass *pass, Value value, JsonOptions options) {
    Writer writer = {
        .out = {.pass = pass},
        .ensure_ascii = value_truth(options.ensure_ascii),
        .sort_keys = value_truth(options.sort_keys),
        .indented = value_is_given(options.indent),
        .item_separator = str_of(value_is_given(options.indent) ? "," : ", "),
        .key_separator = str_of(": "),
    };
    if (writer.indented)
        writer.indent = value_indentation(pass, options.indent);
    if (value_is_given(options.separators)) {
        List separators = value_iterate(pass, options.separators);
        if (separators.count != 2)
            pass_fail(pass, "tojson needs two separators");
        writer.item_separator = value_need_string(pass, separators.items[0]);
        writer.key_separator = value_need_string(pass, separators.items[1]);
    }
    write_value(&writer, value);
    return str_built(&writer.out);
}
