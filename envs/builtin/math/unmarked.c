#include "envs/builtin/math/unmarked.h"

#include "base/integers.h"
#include "envs/builtin/math/prose.h"
#include "envs/builtin/math/regex.h"

// Only so much of a text's end is read, which bounds the work.
enum { MAX_TEXT_BYTES = 8192, MAX_PHRASES = 8 };

#define REASON WORD("because|since|as|which")
#define WORDS(count) "(?:" WORD("[a-z]+") "[^A-Za-z]*+){" count "}"

// A sentence goes on after a line that ends in a colon.
static TextSpan rest_of_sentence(TextSpan text) {
    RegexMatch end;
    bool ends = regex_find(text, ":[\\s*]*(*SKIP)(*FAIL)|\\n|</|[.!?](?![^\\s*])", &end);
    return (TextSpan){text.start, ends ? end.group[0].start : text.end};
}

static bool ends_sentence(TextSpan text) {
    return rest_of_sentence(text).end < text.end;
}

// "2 + 9 = 11", as against "x = 11".
static bool is_calculation(Mention mention) {
    return regex_occurs((TextSpan){mention.text.start, mention.result}, "^(?![A-Za-z]).*\\d");
}

// Whether two values are a list, or a choice of answers. `after` follows the second.
static bool joins_values(TextSpan gap, Mention second, TextSpan after) {
    if (is_calculation(second))
        return false;
    if (regex_occurs(gap, WORD("or")) && !regex_occurs(gap, WORDS("5")))
        return true;
    if (ends_sentence(gap))
        return false;
    if (regex_occurs(gap, WORDS("1")))
        return regex_occurs(gap, WORD("and|to")) && !regex_occurs(gap, WORDS("2"));
    bool is_number = isdigit(span_peek(second.text, 0));
    if (span_size(span_trim(gap)) == 0)
        return is_number && isdigit((unsigned char)gap.start[-1]);
    // A comma may also begin a clause: "After day 3, 12 remain".
    return regex_occurs(gap, "[,;]") &&
           !(is_number && regex_occurs(after, "^\\s*(?!" WORD("and|or") ")[A-Za-z]"));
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
    return regex_occurs(before, "(?: not|n't)[ *]*$") ||
           (regex_occurs(before, "(?:Step|#)[ *]*$") && regex_occurs(after, "^[.):] "));
}

// Within a sentence, a value in bold counts before a later one, and an aside in brackets does not: in
// "**$64** for 16 glasses" and "160 minutes (2 hours 40)" the first is the answer.
typedef enum { WEIGHT_ASIDE, WEIGHT_PLAIN, WEIGHT_BOLD } Weight;

static Weight weight_of(TextSpan before, TextSpan after) {
    if (span_ends_with(before, "**") && regex_occurs(after, "^[^*:\\n]{0,40}(?<!\\s)\\*\\*(?!\\w| *[:=])"))
        return WEIGHT_BOLD;
    return regex_occurs(after, "^[^(\\n]{0,80}\\)") ? WEIGHT_ASIDE : WEIGHT_PLAIN;
}

static bool find_last_value(TextSpan text, AnswerKind kind, TextSpan *answer) {
    bool found = false;
    Weight least = WEIGHT_ASIDE;
    Mention list;
    for (const char *start = text.start; next_list(&text, &list); start = list.text.end) {
        TextSpan before = {start, list.text.start};
        if (ends_sentence(before))
            least = WEIGHT_ASIDE;
        Weight weight = weight_of(before, text);
        // The $n$ of "12 values of $n$" is not the answer.
        if (weight < least || is_no_answer(before, text) ||
            (kind.has_digits && !regex_occurs(list.text, "\\d|\\\\pi")))
            continue;
        *answer = (TextSpan){kind.is_equation ? list.text.start : list.result, list.text.end};
        least = weight;
        found = true;
    }
    return found;
}

// Where an answer is announced.
typedef struct {
    const char *start;
    TextSpan rest;
    bool is_final; // it says so, or is a tag
    bool is_label; // "Answer:", which may also begin a whole solution
} Phrase;

// Finds the last one that ends before `end`.
static bool find_phrase(TextSpan text, const char *end, Phrase *phrase) {
    static const char PHRASE[] =
        "(?i)(final[ _]|<)?(?<!/)(?:answer|correct option|correct choice)(?![a-z])[ *\"]*"
        "(?:([:=>：\\r\\n])|(?:[a-z]+ ){0,5}?(?:is|are|be)\\b)[\\s*:\"]*";
    const char *at = text.start;
    for (RegexMatch match; regex_find_from((TextSpan){text.start, end}, at, PHRASE, &match);) {
        at = match.group[0].end;
        *phrase = (Phrase){
            match.group[0].start, {at, text.end}, span_size(match.group[1]), span_size(match.group[2])};
    }
    return at > text.start;
}

// For an answer such as "east" or "C", which no mention holds.
static bool read_words(TextSpan text, TextSpan *answer) {
    *answer = rest_of_sentence(text);
    RegexMatch reason;
    if (regex_find(*answer, "(?<=.)" REASON, &reason))
        answer->end = reason.group[0].start;
    return span_size(*answer) > 0;
}

// After "Answer:", a solution's first step is a numbered line, a sum or a sentence with more numbers.
static bool begins_solution(Phrase phrase, Mention first, TextSpan after) {
    if (!phrase.is_label || !regex_occurs(after, "\\d") || (phrase.is_final && !span_is(first.text, "1")))
        return false;
    TextSpan sentence = rest_of_sentence(after);
    return regex_occurs(phrase.rest, "^1[.)](?!\\d)") || is_calculation(first) ||
           (regex_occurs(sentence, "\\d") && !regex_occurs(sentence, REASON "|[(\"]"));
}

// The 3 of "3 boxes * 4 pens = 12 pens".
static bool is_worked_on(TextSpan after) {
    TextSpan sentence = rest_of_sentence(after);
    return span_find(sentence, " = ") && !regex_occurs(sentence, REASON "|[(,]");
}

static bool read_statement(Phrase phrase, AnswerKind kind, bool must_be_firm, TextSpan *answer) {
    TextSpan after = phrase.rest;
    Mention first;
    if (!next_list(&after, &first) || first.text.start > phrase.rest.start || is_worked_on(after)) {
        if (must_be_firm)
            return false;
        if (phrase.is_final && find_last_value(rest_of_sentence(phrase.rest), kind, answer) &&
            (kind.has_digits || !regex_occurs(*answer, "\\d")))
            return true;
        return !kind.has_digits && read_words(phrase.rest, answer);
    }
    // "Answer: 5!" is a factorial, where "The answer is 5!" is a cheer.
    *answer = (TextSpan){first.text.start, first.text.end + (phrase.is_label && span_peek(after, 0) == '!')};
    return !begins_solution(phrase, first, after) &&
           (phrase.is_final || !must_be_firm || !regex_occurs(rest_of_sentence(after), WORDS("2")));
}

static bool find_statement(TextSpan text, AnswerKind kind, bool must_be_firm, TextSpan *answer) {
    Phrase phrase = {text.end};
    for (int i = 0; i < MAX_PHRASES && find_phrase(text, phrase.start, &phrase); i++)
        if (read_statement(phrase, kind, must_be_firm, answer))
            return true;
    return false;
}

// It begins at white space, so as not to cut a number.
static TextSpan end_of(TextSpan text) {
    if (span_size(text) > MAX_TEXT_BYTES)
        for (text.start = text.end - MAX_TEXT_BYTES; span_size(text) > 0 && !isspace(span_peek(text, 0));)
            text.start++;
    return text;
}

// What follows an "if", or a question that the model sets itself, is about something else.
bool unmarked_find_firm(TextSpan text, AnswerKind kind, TextSpan *answer) {
    RegexMatch other;
    if (regex_find(text, WORD("if") "|" WORD("q|question|problem") "[ \\d*]*:", &other))
        text.end = other.group[0].start;
    return find_statement(end_of(text), kind, true, answer);
}

// Takes off the last line, so that a text can be read from its end. With LaTeX in it, that is the last
// paragraph: a formula may span lines, but no blank one.
static TextSpan take_last_line(TextSpan *text) {
    const char *at = text->end, *end = at;
    bool has_latex = false;
    while (at > text->start) {
        has_latex |= *--at == '\\' || (*at == '$' && at > text->start && at[-1] == '$');
        if (*at == '\n' && (!has_latex || (at > text->start && at[-1] == '\n')))
            break;
    }
    text->end = at;
    return (TextSpan){at, end};
}

bool unmarked_find(TextSpan text, AnswerKind kind, TextSpan *answer) {
    if (find_statement(end_of(text), kind, false, answer))
        return true;
    for (TextSpan rest = end_of(text); span_size(rest) > 0;)
        if (find_last_value(take_last_line(&rest), kind, answer))
            return true;
    *answer = text;
    return !kind.has_digits;
}
