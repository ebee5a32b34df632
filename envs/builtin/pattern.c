#include "envs/builtin/pattern.h"

#include "base/memory.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// Limits on work, unlike those on time, give the same result on every machine.
enum { MATCH_STEPS = 10 * 1000 * 1000, MATCH_HEAP_KIB = 64 * 1024 };

struct Pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

Pattern *pattern_compile(const char *source, Error *error) {
    int cause;
    PCRE2_SIZE offset;
    // A completion may stop in the middle of a character.
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options, &cause, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR words[256];
        pcre2_get_error_message(cause, words, sizeof words);
        error_format(error, "bad pattern \"%.200s\": %s, at offset %zu", source, (const char *)words, offset);
        return NULL;
    }
    Pattern *pattern = NEW(Pattern, 1);
    *pattern =
        (Pattern){code, pcre2_match_data_create_from_pattern(code, NULL), pcre2_match_context_create(NULL)};
    REQUIRE(pattern->match && pattern->limits);
    pcre2_set_match_limit(pattern->limits, MATCH_STEPS);
    pcre2_set_heap_limit(pattern->limits, MATCH_HEAP_KIB);
    return pattern;
}

void pattern_free(Pattern *pattern) {
    if (!pattern)
        return;
    pcre2_match_context_free(pattern->limits);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

static Match search_from(Pattern *pattern, TextSpan text, size_t offset, uint32_t options) {
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)text.start, span_size(text), offset, options,
                             pattern->match, pattern->limits);
    return result >= 0 ? MATCH_FOUND : result == PCRE2_ERROR_NOMATCH ? MATCH_NONE : MATCH_GAVE_UP;
}

Match pattern_search(Pattern *pattern, TextSpan text) {
    return search_from(pattern, text, 0, 0);
}

Match pattern_find_last(Pattern *pattern, TextSpan text, TextSpan *found) {
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(pattern->match);
    const PCRE2_SIZE *group = ends + (pcre2_get_ovector_count(pattern->match) > 1 ? 2 : 0);
    Match result = MATCH_NONE, match;
    for (size_t offset = 0; (match = search_from(pattern, text, offset, PCRE2_NOTEMPTY)) == MATCH_FOUND;
         offset = ends[1]) {
        result = MATCH_FOUND;
        *found =
            group[0] < group[1] ? (TextSpan){text.start + group[0], text.start + group[1]} : span_of(NULL, 0);
        if (ends[1] <= offset)
            break;
    }
    return match == MATCH_GAVE_UP ? match : result;
}
