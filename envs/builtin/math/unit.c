#include "envs/builtin/math/unit.h"

#include "envs/builtin/math/latex.h"
#include "envs/builtin/math/words.h"

static const char UNITS[] = "cm mm km dm nm kg ml ft yd lb oz hr sq hz kw kj ev";
static const char SHORT_UNITS[] = "mg ms mi in cc pa am pm st nd rd th";

static const char PERCENT[] = "percent percentage pct";
// Their place in the list gives their power of ten.
static const char *const SCALES[] = {
    [2] = "hundred", [3] = "thousand", [6] = "million", [9] = "billion", [12] = "trillion"};
static const char OPERATIONS[] = "squared cubed factorial halves thirds fourths fifths tenths hundredths";
// With one of these, the words are no unit but a doubt or a further value.
static const char DOUBTS[] = "not no nor maybe perhaps possibly wrong incorrect plus minus half";

enum { SCALE_COUNT = sizeof SCALES / sizeof *SCALES };

static int scale_of(TextSpan word) {
    for (int scale = 0; scale < SCALE_COUNT; scale++)
        if (SCALES[scale] && word_is_among(word, SCALES[scale]))
            return scale;
    return 0;
}

bool unit_changes_value(TextSpan word) {
    return scale_of(word) || word_is_among(word, PERCENT) || word_is_among(word, OPERATIONS);
}

// As in abc and xyz, which are products.
static bool is_alphabetical(TextSpan word) {
    for (const char *at = word.start + 1; at < word.end; at++)
        if (*at != at[-1] + 1)
            return false;
    return true;
}

// For a word that is not set as text.
static bool begins_unit(TextSpan word, bool is_spaced, bool short_units) {
    if (span_size(word) == 1)
        return short_units && is_one_of(span_peek(word, 0), is_spaced ? "mgshlLNJKVWCFA" : "mgL");
    if (span_size(word) == 2)
        return word_is_among(word, UNITS) || (short_units && word_is_among(word, SHORT_UNITS));
    return (is_spaced || short_units || span_size(word) > 4) && !is_alphabetical(word);
}

static bool eat_exponent(TextSpan *text) {
    TextSpan rest = *text;
    if (!span_eat(&rest, "^"))
        return false;
    bool braced = span_eat(&rest, "{");
    span_eat(&rest, "-");
    if (span_count_digits(rest) != 1)
        return false;
    rest.start++;
    if (braced && !span_eat(&rest, "}"))
        return false;
    *text = rest;
    return true;
}

static bool read_word(TextSpan word, bool is_first, Measure *measure) {
    if (is_first) {
        measure->scale = scale_of(word);
        measure->is_percentage = word_is_among(word, PERCENT);
    }
    return !word_is_among(word, DOUBTS) && !(is_first && word_is_among(word, OPERATIONS));
}

// Once a unit is set as text, letters outside the text are variables.
static bool read_unit(TextSpan text, Measure *measure) {
    bool is_set_as_text = span_peek(text, 0) == LATEX_TEXT[0], in_text = false;
    if (span_find(text, "万") || span_find(text, "亿") || span_find(text, "或")) // 10^4, 10^8 and "or"
        return false;
    int words = measure->is_percentage = span_eat(&text, "%");
    while (span_size(text) > 0) {
        TextSpan word = word_take(&text);
        if (span_size(word) > 0) {
            if (in_text < is_set_as_text || !read_word(word, words++ == 0, measure))
                return false;
        } else if (!(words > 0 && eat_exponent(&text)) && !span_eat(&text, "\\mu") &&
                   !span_eat(&text, "\\Omega")) {
            unsigned char byte = (unsigned char)*text.start++;
            in_text ^= byte == LATEX_TEXT[0];
            if (!is_one_of(byte, LATEX_TEXT " /*.()'") && !(byte == '-' && isalpha(span_peek(text, 0))) &&
                !(in_text && byte >= 0x80))
                return false;
        }
    }
    return true;
}

// The end of the text if there is none.
static const char *find_unit(TextSpan text, bool short_units) {
    for (TextSpan rest = text; span_size(rest) > 0;) {
        const char *at = rest.start;
        if (at > text.start && is_one_of((unsigned char)*at, LATEX_TEXT "%"))
            return at;
        TextSpan per = rest; // the "/hour" of "8/hour"
        if (short_units && span_eat(&per, "/") && span_size(per = word_take(&per)) > 1 &&
            begins_unit(per, true, true))
            return at;
        bool is_command = span_eat(&rest, "\\");
        TextSpan word = word_take(&rest);
        if (span_size(word) > 0 && !is_command && at > text.start &&
            (at[-1] == ' ' || isdigit((unsigned char)at[-1])) &&
            begins_unit(word, at[-1] == ' ', short_units))
            return at;
        rest.start += rest.start == at;
    }
    return text.end;
}

Measure unit_strip(TextSpan text, bool short_units) {
    const char *unit = find_unit(text, short_units);
    Measure measure = {span_trim((TextSpan){text.start, unit})};
    return read_unit((TextSpan){unit, text.end}, &measure) ? measure : (Measure){text};
}
