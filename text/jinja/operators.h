// What the operators do to values.
#pragma once

#include "text/jinja/syntax.h"

Value value_operate(Pass *pass, Operator op, Value left, Value right);
Value value_signed(Pass *pass, Operator sign, Value number);
