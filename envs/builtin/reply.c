#include "envs/builtin/reply.h"

#include "text/dialogue/harmony.h"
#include "text/dialogue/turn.h"

static const char OPENER[] = THINK_OPENER, CLOSER[] = THINK_CLOSER;

// Anywhere but at its end, a prompt may only be speaking of the tag.
static bool opens_reasoning(TextSpan prompt) {
    return span_ends_with(span_trim(prompt), OPENER);
}

static TextSpan final_channel(TextSpan turn, bool in_reasoning) {
    TextSpan answer = span_of(NULL, 0);
    for (; span_size(turn) > 0; in_reasoning = true) {
        HarmonyMessage message = harmony_read(&turn.start, turn.end, in_reasoning);
        if (message.is_answer)
            answer = (TextSpan){message.body, message.end};
    }
    return answer;
}

TextSpan reply_of(const Attempt *attempt, Buffer *storage) {
    TextSpan rest = span_of(attempt->completion, attempt->completion_size), bracketed = rest;
    TextSpan prompt = span_of(attempt->prompt, attempt->prompt_size);
    bool in_analysis = harmony_opens_reasoning(prompt.start, prompt.end);
    if (in_analysis || span_find(rest, HARMONY_CHANNEL))
        return final_channel(rest, in_analysis);
    if (span_eat_token(&bracketed, THINK_BRACKET_OPENER)) {
        const char *closer = span_find(rest, THINK_BRACKET_CLOSER);
        return (TextSpan){closer ? closer + strlen(THINK_BRACKET_CLOSER) : rest.end, rest.end};
    }
    bool in_reasoning = opens_reasoning(prompt);
    if (!in_reasoning && !span_find(rest, "think>"))
        return rest;
    while (span_size(rest) > 0) {
        if (span_eat(&rest, OPENER)) {
            in_reasoning = true;
        } else if (span_eat(&rest, CLOSER)) {
            if (!in_reasoning) // all before it was reasoning
                buffer_truncate(storage, 0);
            buffer_append_text(storage, "\n");
            in_reasoning = false;
        } else {
            const char *tag = span_find((TextSpan){rest.start + 1, rest.end}, "<");
            TextSpan piece = {rest.start, tag ? tag : rest.end};
            if (!in_reasoning)
                buffer_append(storage, piece.start, span_size(piece));
            rest.start = piece.end;
        }
    }
    return span_of(storage->data, storage->size);
}

json_t *answer_list(TextSpan answer) {
    if (span_peek(answer, 0) != '[')
        return NULL;
    json_t *items = json_loadb(answer.start, span_size(answer), 0, NULL);
    if (json_array_size(items) == 1 && json_is_number(json_array_get(items, 0))) {
        answer = span_trim(answer);
        json_array_set_new(items, 0, json_stringn(answer.start + 1, span_size(answer) - 2));
    }
    bool has_only_texts = json_array_size(items) > 0;
    for (size_t i = 0; i < json_array_size(items); i++)
        has_only_texts &= json_is_string(json_array_get(items, i));
    if (has_only_texts)
        return items;
    json_decref(items);
    return NULL;
}
