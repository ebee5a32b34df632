#include "envs/builtin/math/unmarked.h"

#include "base/integers.h"
#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/prose.h"
#include "envs/builtin/math/words.h"

enum { MAX_PHRASE_WORDS = 6, MAX_GAP_WORDS = 4, MAX_PHRASES = 16 };

static const char REASONS[] = "because since as which";

// A sentence goes on after a line that ends in a colon.
static TextSpan rest_of_sentence(TextSpan text) {
    TextSpan rest = text;
    for (unsigned char before = ' '; span_size(rest) > 0; rest.start++) {
        unsigned char byte = span_peek(rest, 0), next = span_peek(rest, 1);
        if ((byte == '\n' && before != ':') || (byte == '<' && next == '/') ||
            (is_one_of(byte, ".!?") && (!next || is_one_of(next, " \r\n*"))))
            break;
        before = is_one_of(byte, " \r\n*") ? before : byte;
    }
    return (TextSpan){text.start, rest.start};
}

static bool ends_sentence(TextSpan text) {
    return rest_of_sentence(text).end < text.end;
}

static int count_words(TextSpan text) {
    int count = 0;
    for (TextSpan word; word_next(&text, &word);)
        count++;
    return count;
}

static bool has_digit(TextSpan text) {
    while (span_size(text) > 0 && !isdigit(span_peek(text, 0)))
        text.start++;
    return span_size(text) > 0;
}

// "2 + 9 = 11", as against "x = 11".
static bool is_calculation(Mention mention) {
    return mention.result > mention.text.start && !isalpha(span_peek(mention.text, 0)) &&
           has_digit((TextSpan){mention.text.start, mention.result});
}

// Whether two values are a list, or a choice of answers. `after` follows the second.
static bool joins_values(TextSpan gap, Mention second, TextSpan after) {
    int words = count_words(gap);
    if (is_calculation(second))
        return false;
    if (words <= MAX_GAP_WORDS && word_occurs(gap, "or"))
        return true;
    if (ends_sentence(gap))
        return false;
    if (words > 0)
        return words == 1 && word_occurs(gap, "and to");
    if (span_size(span_trim(gap)) == 0)
        return isdigit((unsigned char)gap.start[-1]) && isdigit(span_peek(second.text, 0));
    // A comma may also begin a clause: "After day 3, 12 remain".
    span_skip_spaces(&after);
    TextSpan word = word_take(&after);
    bool is_clause =
        isdigit(span_peek(second.text, 0)) && span_size(word) > 0 && !word_is_among(word, "and or");
    return (span_find(gap, ",") || span_find(gap, ";")) && !is_clause;
}

// Moves past the next value, with those that are listed after it.
static bool next_list(TextSpan *text, Mention *list) {
    if (!prose_next_mention(text, list))
        return false;
    Mention next;
    for (TextSpan rest = *text; prose_next_mention(&rest, &next) &&
                                joins_values((TextSpan){list->text.end, next.text.start}, next, rest);) {
        *list = (Mention){{list->text.start, next.text.end}, list->text.start};
        *text = rest;
    }
    return true;
}

// As in "not 7", "Step 7:" and "### 7. Check".
static bool is_no_answer(TextSpan before, TextSpan after) {
    while (before.end > before.start && is_one_of((unsigned char)before.end[-1], " *"))
        before.end--;
    if (span_ends_with(before, "Step") || span_ends_with(before, "#"))
        return is_one_of(span_peek(after, 0), ".):") && span_peek(after, 1) == ' ';
    return span_ends_with(before, " not") || span_ends_with(before, "n't");
}

// The $n$ of "12 values of $n$" is not the answer.
static bool find_last_value(TextSpan text, bool within_sentence, AnswerKind kind, TextSpan *answer) {
    bool found = false;
    Mention list;
    for (const char *start = text.start; next_list(&text, &list); start = list.text.end) {
        TextSpan before = {start, list.text.start};
        if (within_sentence && ends_sentence(before))
            break;
        if (is_no_answer(before, text) ||
            (kind.has_digits && !has_digit(list.text) && !span_find(list.text, "\\pi")))
            continue;
        *answer = (TextSpan){kind.is_equation ? list.text.start : list.result, list.text.end};
        found = true;
    }
    return found;
}

// Where an answer is announced.
typedef struct {
    TextSpan rest;
    bool is_final; // it says so, or is a tag
    bool is_label; // "Answer:", which may also begin a whole solution
} Phrase;

static void skip_layout(TextSpan *text) {
    while (is_one_of(span_peek(*text, 0), " \t\r\n*:"))
        text->start++;
}

// `rest` follows the word "answer".
static bool read_phrase(TextSpan rest, Phrase *phrase) {
    if (isalpha(span_peek(rest, 0)))
        return false;
    while (is_one_of(span_peek(rest, 0), " *"))
        rest.start++;
    phrase->is_label = is_one_of(span_peek(rest, 0), ":=>\r\n") || span_eat(&rest, "：");
    bool found = phrase->is_label;
    rest.start += is_one_of(span_peek(rest, 0), "=>");
    for (int i = 0; !found && i < MAX_PHRASE_WORDS; i++) {
        found = word_is_among(word_take(&rest), "is are be");
        span_eat(&rest, " ");
    }
    skip_layout(&rest);
    phrase->rest =
        (TextSpan){rest.start, rest.start + SMALLER(span_size(rest), 2 * (size_t)MAX_ANSWER_BYTES)};
    return found;
}

// Finds the last phrase that begins before `*at`, and moves that to its start.
static bool find_phrase(TextSpan text, const char **at, Phrase *phrase) {
    while (*at > text.start) {
        TextSpan rest = {--*at, text.end};
        if ((**at != 'a' && **at != 'A') ||
            !word_is_among((TextSpan){*at, *at + SMALLER(span_size(rest), strlen("answer"))}, "answer"))
            continue;
        TextSpan before = {*at - SMALLER(*at - text.start, (ptrdiff_t)strlen("final ")), *at};
        unsigned char last = span_size(before) ? (unsigned char)before.end[-1] : ' ';
        rest.start += strlen("answer");
        phrase->is_final = last == '<' || word_occurs(before, "final");
        if (last != '/' && read_phrase(rest, phrase))
            return true;
    }
    return false;
}

// For an answer such as "east" or "C", which no mention holds.
static bool read_words(TextSpan text, TextSpan *answer) {
    *answer = text = rest_of_sentence(text);
    for (TextSpan word; word_next(&text, &word);)
        if (word.start > answer->start && word_is_among(word, REASONS)) {
            answer->end = word.start;
            break;
        }
    return span_size(*answer) > 0;
}

// After "Answer:", a solution's first step is a sum, a numbered line or a sentence with more numbers.
static bool begins_solution(Mention first, TextSpan after) {
    TextSpan sentence = rest_of_sentence(after);
    if (!has_digit(after))
        return false;
    return is_calculation(first) || (span_is(first.text, "1") && is_one_of(span_peek(after, 0), ".)")) ||
           (has_digit(sentence) && !word_occurs(sentence, REASONS) && !span_find(sentence, "("));
}

// The 3 of "3 boxes * 4 pens = 12 pens".
static bool is_worked_on(TextSpan after) {
    TextSpan sentence = rest_of_sentence(after);
    return span_find(sentence, " = ") && !word_occurs(sentence, REASONS) && !span_find(sentence, "(") &&
           !span_find(sentence, ",");
}

static bool read_statement(Phrase phrase, AnswerKind kind, bool must_be_firm, TextSpan *answer) {
    TextSpan after = phrase.rest;
    Mention first;
    if (!next_list(&after, &first) || first.text.start > phrase.rest.start || is_worked_on(after)) {
        if (must_be_firm)
            return false;
        if (phrase.is_final && find_last_value(phrase.rest, true, kind, answer) &&
            (kind.has_digits || !has_digit(*answer)))
            return true;
        return !kind.has_digits && read_words(phrase.rest, answer);
    }
    *answer = first.text;
    if (phrase.is_final)
        return !phrase.is_label || !span_is(first.text, "1") || !begins_solution(first, after);
    return !(phrase.is_label && begins_solution(first, after)) &&
           (!must_be_firm || count_words(rest_of_sentence(after)) <= 1);
}

static bool find_statement(TextSpan text, AnswerKind kind, bool must_be_firm, TextSpan *answer) {
    const char *at = text.end;
    Phrase phrase;
    for (int i = 0; i < MAX_PHRASES && find_phrase(text, &at, &phrase); i++)
        if (read_statement(phrase, kind, must_be_firm, answer))
            return true;
    return false;
}

bool unmarked_find_scores(TextSpan text, AnswerKind kind, TextSpan *answer) {
    return find_statement(text, kind, true, answer);
}

// No formula spans a blank line, so the text can be read from its end, a paragraph at a time.
static TextSpan take_last_paragraph(TextSpan *text) {
    const char *at = text->end, *end = at;
    while (at > text->start && !(at < end - 1 && at[0] == '\n' && at[-1] == '\n'))
        at--;
    text->end = at;
    return (TextSpan){at, end};
}

bool unmarked_find(TextSpan text, AnswerKind kind, TextSpan *answer) {
    if (find_statement(text, kind, false, answer))
        return true;
    for (TextSpan rest = text; span_size(rest) > 0;)
        if (find_last_value(take_last_paragraph(&rest), false, kind, answer))
            return true;
    *answer = text;
    return !kind.has_digits;
}
