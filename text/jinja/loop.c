#include "text/jinja/loop.h"

bool loop_has_item(Pass *pass, Loop *loop, size_t index) {
    while (index >= loop->items.count && loop->examined < loop->candidates.count) {
        Value candidate = loop->candidates.items[loop->examined++];
        if (loop->meets_condition(pass, loop, candidate))
            value_push(pass, &loop->items, candidate);
    }
    return index < loop->items.count;
}

static int64_t loop_length(Pass *pass, Loop *loop) {
    loop_has_item(pass, loop, SIZE_MAX);
    return (int64_t)loop->items.count;
}

Value loop_attribute(Pass *pass, Loop *loop, Str name) {
    int64_t index = (int64_t)loop->index;
    if (str_is(name, "index0"))
        return value_int(index);
    if (str_is(name, "index"))
        return value_int(index + 1);
    if (str_is(name, "first"))
        return value_bool(index == 0);
    if (str_is(name, "last"))
        return value_bool(!loop_has_item(pass, loop, loop->index + 1));
    if (str_is(name, "length"))
        return value_int(loop_length(pass, loop));
    if (str_is(name, "revindex"))
        return value_int(loop_length(pass, loop) - index);
    if (str_is(name, "revindex0"))
        return value_int(loop_length(pass, loop) - index - 1);
    if (str_is(name, "previtem") && index)
        return loop->items.items[index - 1];
    if (str_is(name, "nextitem") && loop_has_item(pass, loop, loop->index + 1))
        return loop->items.items[index + 1];
    if (str_is(name, "depth") || str_is(name, "depth0"))
        return value_int(str_is(name, "depth")); // only recursive loops go deeper
    return (Value){0};
}
