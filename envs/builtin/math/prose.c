// The grammar of a mention: terms with operators between them, each term a run of pieces.
#include "envs/builtin/math/prose.h"

#include "envs/builtin/math/latex.h"
#include "envs/builtin/math/regex.h"
#include "envs/builtin/math/unit.h"

// clang-format off
#define SPACE "\\p{Zs}"
#define BETWEEN(open, close) open ".{0,1024}?" close

// In "$5 for $6" and "$5 for each of $n$ days", the first dollar is money.
#define MONEY "\\d[^$\\n]*+\\$\\d|\\d(?=[^$\\n\\\\]*+(?<= )\\$)[^$]*? [A-Za-z]{2}"
#define FORMULA \
    BETWEEN("\\$\\$", "\\$\\$") "|" BETWEEN("\\\\\\(", "\\\\\\)") "|" BETWEEN("\\\\\\[", "\\\\\\]") "|" \
    BETWEEN("\\\\begin\\{[pb]matrix\\}", "\\\\end\\{[pb]matrix\\}") "|" \
    "(?:(?<!\\d)|(?=\\$[\\\\^]))\\$(?!" MONEY ")(?:\\\\[^\\n]|[^$\\n])*+\\$"

// Arrows, GSM8K's <<2*3=6>>, bold marks and tags such as </answer> or <|im_end|>.
#define BREAK_NAMES "[rR]ightarrow|implies|to|therefore|q?quad|begin|end"
#define BREAK "<<|>>|->|=>|--|\\*\\*|\\\\\\\\|</?[A-Za-z|_]*>"

#define OPERATOR_NAMES "cdot|times|div|pm|[lgn]eq?|[lg]t|approx|in|cup"
#define OPERATOR \
    "(?<=[\\w)])\\*\\*(?=\\d)|(?!" BREAK ")[-+*/^_=<>−×·⋅∗÷⁄±≤≥≠≈∪∈]|–(?! [A-Za-z])|!=|" \
    COMMAND(OPERATOR_NAMES) "|" \
    WORD("plus|minus|times|over|out of|choose|root|divided by|to the power of") "(?= \\d++(?! [a-z]))"

// A dash is a sign only before its number and after no word: elsewhere it is a hyphen or a bullet.
#define LEAD \
    "(?<![A-Za-z])[-−–]|(?:^-|[+^<>±≤≥≠]=?|" COMMAND("pm|[lgn]eq?|[lg]t") "|" \
    WORD("negative|minus|root of|(?:less|more|greater) than") ")" SPACE "*"

#define NUMBER "(?:\\d+|(?<![\\w).])\\.\\d+)(?:(?:[.,:]|,\\\\! ?|\\{,\\})\\d+|\\.(?=\\\\overline))*+"
#define SYMBOL \
    "(?!" COMMAND(OPERATOR_NAMES "|" BREAK_NAMES) ")\\\\(?:[A-Za-z]++|[,!;])|[π∞√∛∅]|" LATEX_BARE_COMMAND
// Few enough to be variables.
#define LETTERS \
    "(?<=\\d)[A-Za-z]{1,3}" WORD_END "|\\p{Greek}|" \
    "(?!" WORD("a[nst]|b[ey]|he|i[fnst]|o[fnr]|so|to|we") ")" WORD("[a-z]{1,2}")
// Not the "!" of a sentence, or the "|" of a table.
#define SUFFIX "\\\\?%|[°‰′″⁻万亿\\p{No}]|!(?=[/!(\\d]| [=*/\\\\])|(?<!\\s)\\||\\|(?=\\S)"
// A group that is cut off takes the rest along, so that no piece of it passes for a value.
#define GROUP "(?<group>\\{(?:[^{}]++|(?&group))*+\\}?)"
#define BRACKETS "(?:[(\\[]|\\\\\\{)(?:[,;]|" SPACE "|(?&operator)|(?&piece))*+(?:[)\\]]|\\\\\\})"
#define PIECE \
    NUMBER "|" FORMULA "|(?:" SYMBOL "|\\\\?\\p{Sc}|" GROUP ")" SPACE "*|" LETTERS "|" SUFFIX "|" BRACKETS

// What a space does not cut off: the "x" of "2 x" and the "cm" of "2 cm^2", but not the "a" of "$2 a day" or
// the "T" of "2 T-shirts". Then "1 000", "1 4/5" and "2 x 10^5".
#define FACTOR "(?![aAI])[A-Za-z](?!['.-]?[A-Za-z])|[A-Za-z]{2}\\^"
#define JOINING_SPACE \
    "(?<!\\b[aAI]|\\b[A-Za-z]{2})" SPACE "++(?=" SYMBOL "|" SUFFIX "|" FACTOR ")|" \
    "(?<=\\d)" SPACE "++(?=\\d{3}(?!\\d)|\\d+/)|(?<=x) (?=10\\^)"
#define TERM \
    "(?&piece)(?:(?:" JOINING_SPACE ")?(?&piece)|" SPACE "*" UNIT_CHANGES_VALUE ")*+"

// Digits that hang on a word are part of it: "step2", "inches^2".
#define OTHER_WORD \
    "[A-Za-z](?:\\^\\{[^}]*\\}|[\\^A-Za-z\\d])*+|" COMMAND("begin|end") "\\{[^}]*\\}|\\\\[A-Za-z]+"
#define SKIP(what) "(?:" what ")(*SKIP)(*FAIL)"

// Group 1 is its last "=".
static const char MENTION[] =
    SKIP(BREAK) "|"
    "(?:" LEAD ")?(?&term)(?:" SPACE "*(?:(?:(?<![<>])(=)(?!>)|(?&operator))" SPACE "*)++(?&term))*+|"
    SKIP(OTHER_WORD)
    "(?(DEFINE)(?<term>" TERM ")(?<piece>(?>" PIECE "))(?<operator>" OPERATOR "))";
// clang-format on

bool prose_next_mention(TextSpan *text, Mention *mention) {
    RegexMatch match;
    for (const char *at = text->start; regex_find_from(*text, at, MENTION, &match); at = match.group[0].end) {
        *mention = (Mention){span_trim(match.group[0]), match.group[1].end};
        if (regex_occurs(mention->text, "[\\d\\\\{π∞√∛∅\\p{No}]|\\$.|" LATEX_BARE_COMMAND)) {
            text->start = mention->text.end;
            return true;
        }
    }
    return false;
}
