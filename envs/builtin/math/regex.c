#include "envs/builtin/math/regex.h"

#include "base/memory.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>

enum { CACHE_SLOTS = 509 };

// Limits on work, unlike those on time, give the same result on every machine.
#define LIMITS "(*LIMIT_MATCH=200000)(*LIMIT_DEPTH=400)"

static pcre2_code *compile(const char *pattern) {
    char *source = string_format(LIMITS "%s", pattern);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                      PCRE2_MATCH_INVALID_UTF | PCRE2_UTF | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY, &(int){0},
                      &(PCRE2_SIZE){0}, NULL);
    REQUIRE(code);
    free(source);
    return code;
}

// A literal's address is its key.
static const pcre2_code *compiled(const char *pattern) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static const char *patterns[CACHE_SLOTS];
    static pcre2_code *codes[CACHE_SLOTS];
    pthread_mutex_lock(&lock);
    size_t slot = (uintptr_t)pattern % CACHE_SLOTS;
    while (patterns[slot] && patterns[slot] != pattern)
        slot = (slot + 1) % CACHE_SLOTS;
    if (!patterns[slot])
        codes[slot] = compile(patterns[slot] = pattern);
    pthread_mutex_unlock(&lock);
    return codes[slot];
}

bool regex_find_from(TextSpan text, const char *from, const char *pattern, RegexMatch *match) {
    pcre2_match_data *data = pcre2_match_data_create(REGEX_GROUPS, NULL);
    REQUIRE(data);
    int count = pcre2_match(compiled(pattern), (PCRE2_SPTR)text.start, span_size(text),
                            (size_t)(from - text.start), 0, data, NULL);
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(data);
    for (size_t i = 0; count >= 0 && i < REGEX_GROUPS; i++)
        match->group[i] = (count == 0 || (int)i < count) && ends[2 * i] != PCRE2_UNSET
                              ? (TextSpan){text.start + ends[2 * i], text.start + ends[2 * i + 1]}
                              : (TextSpan){text.start + ends[0], text.start + ends[0]};
    pcre2_match_data_free(data);
    return count >= 0;
}

bool regex_replace(Buffer *text, const char *pattern, const char *replacement) {
    TextSpan old = span_of(text->data, text->size);
    Buffer out = {0};
    const char *at = old.start;
    for (RegexMatch match; regex_find_from(old, at, pattern, &match); at = match.group[0].end) {
        REQUIRE(span_size(match.group[0]) > 0);
        buffer_append(&out, at, (size_t)(match.group[0].start - at));
        for (const char *next = replacement; *next; next++) {
            TextSpan piece = *next == '$' ? match.group[*++next - '0'] : span_of(next, 1);
            buffer_append(&out, piece.start, span_size(piece));
        }
    }
    if (at == old.start)
        return false;
    buffer_append(&out, at, (size_t)(old.end - at));
    buffer_free(text);
    *text = out;
    return true;
}
