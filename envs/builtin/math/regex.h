// PCRE2 for patterns that are string literals: each is compiled once, at its first use. Thread-safe.
// Texts are UTF-8, and may be broken. A match that takes too much work is no match.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/span.h"

#define WORD_END "(?![A-Za-z])"
// One of the names, which "|" parts, as a whole word in any case, and as a LaTeX command.
#define WORD(names) "(?<![A-Za-z\\\\])(?i:" names ")" WORD_END
#define COMMAND(names) "\\\\(?:" names ")" WORD_END

enum { REGEX_GROUPS = 6 };

// The whole match, then its groups. One that took no part is empty, at the start of the match.
typedef struct {
    TextSpan group[REGEX_GROUPS];
} RegexMatch;

// The first match that begins at `from` or later. It may look behind that.
bool regex_find_from(TextSpan text, const char *from, const char *pattern, RegexMatch *match);
// Replaces each match, in which $1 is the first group. False if there is none.
bool regex_replace(Buffer *text, const char *pattern, const char *replacement);

static inline bool regex_find(TextSpan text, const char *pattern, RegexMatch *match) {
    return regex_find_from(text, text.start, pattern, match);
}

static inline bool regex_occurs(TextSpan text, const char *pattern) {
    return regex_find(text, pattern, &(RegexMatch){0});
}
