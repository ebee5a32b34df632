// The functions that every template can call.
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

#include <time.h>

enum { LONGEST_DATE = 1024 };

static Value range(const Call *call) {
    Pass *pass = call->pass;
    bool has_start = call->given[1].kind != VALUE_ABSENT;
    int64_t start = has_start ? value_need_int(pass, call->given[0]) : 0;
    int64_t stop = value_need_int(pass, call->given[has_start]);
    int64_t step = value_need_int(pass, builtin_given_or(call, 2, value_int(1)));
    if (!step)
        pass_fail(pass, "the step of a range cannot be zero");
    Value numbers = value_sequence(pass, VALUE_RANGE);
    for (__int128_t at = start; step > 0 ? at < stop : at > stop; at += step) {
        if (numbers.list->count == JINJA_MAX_RANGE)
            pass_fail(pass, "a range has more than %d items", JINJA_MAX_RANGE);
        value_push(pass, numbers.list, value_int((int64_t)at));
    }
    return numbers;
}

static void store_pairs(Pass *pass, Dict *dict, List pairs) {
    for (size_t i = 0; i < pairs.count; i++) {
        List pair = value_iterate(pass, pairs.items[i]);
        if (pair.count != 2)
            pass_fail(pass, "expected a key and a value, not %zu items", pair.count);
        value_store(pass, dict, pair.items[0], pair.items[1]);
    }
}

// The variant is the kind.
static Value mapping(const Call *call) {
    Pass *pass = call->pass;
    Value result = value_dict(pass);
    result.kind = (ValueKind)call->variant;
    if (call->rest.positional.count > 1)
        pass_fail(pass, "too many arguments for '%s'", value_type_name(result));
    if (call->rest.positional.count) {
        Value first = call->rest.positional.items[0];
        store_pairs(pass, result.dict,
                    first.kind == VALUE_DICT ? value_pairs(pass, first.dict) : value_iterate(pass, first));
    }
    store_pairs(pass, result.dict, value_pairs(pass, &call->rest.named));
    return result;
}

static Value raise_exception(const Call *call) {
    Str message = value_text(call->pass, call->given[0]);
    pass_fail(call->pass, "%.*s", STR_SHOWN(message));
}

// Python's `datetime.now()` has no zone, and the pinned time no microseconds.
static void add_date_format(StrBuilder *out, Str format) {
    while (format.size) {
        Str piece = str_part(format, 0, format.data[0] == '%' && format.size > 1 ? 2 : 1);
        if (str_is(piece, "%f"))
            str_add_text(out, "000000");
        else if (str_is(piece, "%s")) // strftime would read the UTC fields as local time
            value_add_repr(out, value_int(out->pass->now));
        else if (!str_is(piece, "%z") && !str_is(piece, "%Z"))
            str_add(out, piece);
        format = str_from(format, piece.size);
    }
}

static Value strftime_now(const Call *call) {
    Pass *pass = call->pass;
    StrBuilder format = {.pass = pass};
    str_add_text(&format, " "); // so that only a failure gives no text
    add_date_format(&format, value_need_string(pass, call->given[0]));
    time_t now = (time_t)pass->now;
    struct tm fields;
    char *text = pass_allocate(pass, LONGEST_DATE);
    if (!gmtime_r(&now, &fields) ||
        !strftime(text, LONGEST_DATE, str_terminated(pass, str_built(&format)), &fields))
        pass_fail(pass, "the date is out of range, or too long");
    return value_string(str_of(text + 1));
}

const Builtin JINJA_GLOBALS[] = {
    {"dict", mapping, VALUE_DICT, .variadic = true},
    {"namespace", mapping, VALUE_NAMESPACE, .variadic = true},
    {"raise_exception", raise_exception, .required = 1, {"message"}},
    {"range", range, .required = 1, {"start", "stop", "step"}},
    {"strftime_now", strftime_now, .required = 1, {"format"}},
    {"cycler"},
    {"joiner"},
    {"lipsum"},
    {NULL},
};
