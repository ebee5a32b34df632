// What the rewards that check an answer read of a completion, and of the row's answer.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/span.h"
#include "envs/task.h"

// The completion without its reasoning, which lies between <think> and </think>. The prompt may have opened
// that, and it may be cut off. So too with a [THINK] at its start, and with Harmony's channels other than
// `final`. The result lies in the completion or in `storage`, which the caller frees.
TextSpan reply_of(const Attempt *attempt, Buffer *storage);

// The items of an answer that is a list of texts or of one number, all as texts. NULL for any other answer:
// [2, 5] may be an interval.
json_t *answer_list(TextSpan answer);
