// Final answers to maths problems: finding one in a text, and telling whether two are the same.
#pragma once

#include "envs/builtin/span.h"

// The rest of the line after "####", or the inside of "\boxed{}", whichever comes last.
bool answer_find_marked(TextSpan text, TextSpan *answer);
bool answer_find_last_number(TextSpan text, TextSpan *answer);

// docs/rewards.md lists what counts as the same.
bool answer_equal(TextSpan given, TextSpan expected);
