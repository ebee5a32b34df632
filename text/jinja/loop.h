// The items of a `for`, and its `loop` variable.
#pragma once

#include "text/jinja/scope.h"

struct Loop {
    const Statement *statement;
    Scope *scope;
    bool (*meets_condition)(Pass *pass, const Loop *loop, Value candidate);
    List candidates;
    size_t examined; // of the candidates
    List items;      // the candidates that met the condition so far
    size_t index;
};

// Examines candidates only until the answer is known, since the body may change what the condition sees.
bool loop_has_item(Pass *pass, Loop *loop, size_t index);
// VALUE_ABSENT if there is none.
Value loop_attribute(Pass *pass, Loop *loop, Str name);
