// Attributes, items and slices. What is not there is undefined, but only a defined value can be asked.
#pragma once

#include "text/jinja/value.h"

// `subject.name`: a method if there is one, and otherwise an item.
Value value_attribute(Pass *pass, Value subject, Str name);
// `subject[key]`: an item if there is one, and otherwise a method.
Value value_item(Pass *pass, Value subject, Value key);
// A bound that is not given is none or absent.
Value value_slice(Pass *pass, Value subject, Value start, Value stop, Value step);
