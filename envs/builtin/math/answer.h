// The math reward: whether a reply's final answer is the row's.
#pragma once

#include "envs/builtin/span.h"

// `solution` is a bare value, a text with a final answer, or a JSON list of an answer's parts. With `strict`,
// only a marked answer counts in the reply.
bool answer_is_right(TextSpan reply, TextSpan solution, TextSpan question, bool strict);
