// Order and membership of values.
#pragma once

#include "text/jinja/value.h"

// Fails the pass if the two have no order.
bool value_less(Pass *pass, Value a, Value b);
bool value_contains(Pass *pass, Value container, Value item);
// A stable sort of a copy of `items`, by the key that has the same index.
List value_sort(Pass *pass, List items, List keys, bool descending);
