// What the operators, the dot and the square brackets do to values.
#pragma once

#include "text/jinja/syntax.h"

Value value_operate(Pass *pass, Operator op, Value left, Value right);
Value value_signed(Pass *pass, Operator sign, Value number);

// `subject.name`: a method if there is one, and otherwise an item.
Value value_attribute(Pass *pass, Value subject, Str name);
// `subject[key]`: an item if there is one, and otherwise a method.
Value value_item(Pass *pass, Value subject, Value key);
// A bound that is not given is none or absent.
Value value_slice(Pass *pass, Value subject, Value start, Value stop, Value step);
