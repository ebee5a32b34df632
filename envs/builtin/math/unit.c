#include "envs/builtin/math/unit.h"

#include "envs/builtin/math/latex.h"

// clang-format off
// Where a unit begins. Runs such as abc and xyz are products.
#define LETTERS(count) "(?!" WORD("abc|abcd|ijk|pqr|rst|uvw|xyz|xyzw") ")[A-Za-z]{" count ",}"
#define CLEAR_START \
    "(?<=.)[" LATEX_TEXT "%]|(?<= )" LETTERS("3") "|(?<=\\d)" LETTERS("5") "|" \
    "(?<=[ \\d])" WORD("[cmkdn]m|kg|ml|ft|yd|lb|oz|hr|sq|hz|kw|kj|ev")
#define SHORT_START \
    "(?<=\\d)(?:" LETTERS("3") "|[mgL]" WORD_END ")|(?<= )[mgshlLNJKVWCFA]" WORD_END "|" \
    "(?<=[ \\d])" WORD("m[gsi]|in|cc|pa|[ap]m|st|[nr]d|th") "|" \
    "/" LETTERS("3") "|/" WORD("hr|[ck]m|kg|lb|ft") "|(?<= )\\\\(?:Omega|mu *" LATEX_TEXT ")"

// Once a unit is set as text, letters outside the text are variables. In Chinese, 万 and 亿 are 10^4 and
// 10^8, and 或 is "or".
#define SIGN "[ /*.()']|-(?=[A-Za-z])|\\^-?\\d|\\^\\{-?\\d\\}|" COMMAND("mu|Omega|AA")
#define IN_TEXT LATEX_TEXT "(?:[A-Za-z]|" SIGN "|[^\\x00-\\x7f万亿或])*+" LATEX_TEXT
static const char UNIT[] =
    "^(?:(?:" IN_TEXT "|" SIGN ")*+|(?!" LATEX_TEXT ")%?(?:" IN_TEXT "|" SIGN "|[A-Za-z])*+)$";

// With one of these, the words are no unit but a doubt or a further value.
static const char NO_UNIT[] =
    WORD("not|no|nor|maybe|perhaps|possibly|wrong|incorrect|plus|minus|half") "|^\\W*" WORD(UNIT_OPERATIONS);
// clang-format on

// In "5 hundred thousand" both words count.
static int scale_of(TextSpan unit) {
    static const char NEXT[] = "^\\W*(?i:(hundred)|(thousand)|(million)|(billion)|(trillion))" WORD_END;
    static const int POWERS[REGEX_GROUPS] = {0, 2, 3, 6, 9, 12};
    int scale = 0;
    for (RegexMatch match; regex_find(unit, NEXT, &match); unit.start = match.group[0].end)
        for (int i = 1; i < REGEX_GROUPS; i++)
            scale += span_size(match.group[i]) ? POWERS[i] : 0;
    return scale;
}

Measure unit_strip(TextSpan text, bool short_units) {
    RegexMatch start;
    if (!regex_find(text, short_units ? CLEAR_START "|" SHORT_START : CLEAR_START, &start))
        return (Measure){text};
    TextSpan unit = {start.group[0].start, text.end};
    if (!regex_occurs(unit, UNIT) || regex_occurs(unit, NO_UNIT))
        return (Measure){text};
    return (Measure){span_trim((TextSpan){text.start, unit.start}), scale_of(unit),
                     regex_occurs(unit, "^%|^\\W*" WORD(UNIT_PERCENT))};
}
