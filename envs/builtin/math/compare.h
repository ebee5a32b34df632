// Whether two answers to a maths problem are the same. docs/rewards.md lists what counts as that.
#pragma once

#include "envs/builtin/span.h"

// Longer answers compare as text, which bounds the work.
enum { MAX_ANSWER_BYTES = 1024 };

bool answer_equal(TextSpan given, TextSpan expected);
// Whether a number is expected, and what is given is a formula that the question has: "Compute 2^{10}."
bool answer_repeats_question(TextSpan given, TextSpan expected, TextSpan question);
