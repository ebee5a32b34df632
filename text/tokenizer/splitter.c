#include "text/tokenizer/splitter.h"

#include "base/buffer.h"
#include "text/tokenizer/fields.h"

static const char GPT2_PATTERN[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

// The patterns are written for Oniguruma, whose \s leaves out U+180E. PCRE2's takes it in.
static char *spell_out_spaces(const char *pattern) {
    static const char SPACES[] = "\\t-\\r\\x{85}\\p{Z}";
    Buffer out = {0};
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (at[0] != '\\' || !at[1]) {
            in_class = *at == '[' || (in_class && *at != ']');
            buffer_append(&out, at, 1);
            continue;
        }
        at++;
        if (*at == 's' && in_class)
            buffer_append_text(&out, SPACES);
        else if (!in_class && (*at == 's' || *at == 'S'))
            buffer_format(&out, "[%s%s]", *at == 'S' ? "^" : "", SPACES);
        else
            buffer_append(&out, at - 1, 2);
    }
    return buffer_take(&out);
}

static bool explain_pcre2(int code, const char *what, Error *error) {
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return error_set(error, "%s: %s", what, (const char *)cause);
}

static bool add_stage(Splitter *splitter, const char *pattern, bool prefix_space, Error *error) {
    if (splitter->count == SPLITTER_MAX_STAGES)
        return error_set(error, "there are more than %d pre-tokenizers", SPLITTER_MAX_STAGES);
    SplitStage *stage = &splitter->stages[splitter->count++];
    stage->prefix_space = prefix_space;
    if (!pattern)
        return true;
    int code = 0;
    PCRE2_SIZE offset = 0;
    char *spelt = spell_out_spaces(pattern);
    stage->pattern = pcre2_compile((PCRE2_SPTR)spelt, PCRE2_ZERO_TERMINATED,
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &code,
                                   &offset, NULL);
    free(spelt);
    if (!stage->pattern)
        return explain_pcre2(code, "the Split pattern", error);
    // Where there is no JIT, matching falls back on the interpreter.
    pcre2_jit_compile(stage->pattern, PCRE2_JIT_COMPLETE);
    return true;
}

static bool read_split(Splitter *splitter, const json_t *split, Error *error) {
    const json_t *pattern = json_object_get(split, "pattern");
    bool invert = field_flag(split, "invert", false);
    if (field_equals(pattern, "String", " ") && field_equals(split, "behavior", "MergedWithPrevious") &&
        !invert)
        return add_stage(splitter, "[^ ]*+ ?", false, error);
    if (!*field_text(pattern, "Regex"))
        return error_set(error, "a Split whose pattern is not a Regex is not supported");
    // With "Isolated", matches and gaps both become pieces, so "invert" changes nothing.
    bool drops_gaps = field_equals(split, "behavior", "Removed") && invert;
    if (!drops_gaps && !field_equals(split, "behavior", "Isolated"))
        return error_set(error, "the Split behavior \"%s\" is not supported", field_text(split, "behavior"));
    if (!add_stage(splitter, field_text(pattern, "Regex"), false, error))
        return false;
    splitter->stages[splitter->count - 1].drops_gaps = drops_gaps;
    return true;
}

static bool read_metaspace(Splitter *splitter, const json_t *stage, Error *error) {
    if (splitter->count > 0 || !field_equals(stage, "replacement", SPACE_MARK))
        return error_set(error,
                         "Metaspace must be the first pre-tokenizer, and put " SPACE_MARK " for a space");
    splitter->metaspace = true;
    splitter->marks_start = !field_equals(stage, "prepend_scheme", "never");
    splitter->marks_after_added = splitter->marks_start && !field_equals(stage, "prepend_scheme", "first");
    return add_stage(splitter, field_flag(stage, "split", true) ? SPACE_MARK "[^" SPACE_MARK "]*" : NULL,
                     false, error);
}

static bool read_stage(Splitter *splitter, const json_t *stage, Error *error) {
    if (splitter->byte_level)
        return error_set(error, "a pre-tokenizer after ByteLevel is not supported");
    if (field_equals(stage, "type", "Split"))
        return read_split(splitter, stage, error);
    if (field_equals(stage, "type", "Metaspace"))
        return read_metaspace(splitter, stage, error);
    if (field_equals(stage, "type", "Digits"))
        return add_stage(splitter, field_flag(stage, "individual_digits", false) ? "\\p{N}" : "\\p{N}+",
                         false, error);
    if (field_equals(stage, "type", "ByteLevel")) {
        splitter->byte_level = true;
        return add_stage(splitter, field_flag(stage, "use_regex", true) ? GPT2_PATTERN : NULL,
                         field_flag(stage, "add_prefix_space", false), error);
    }
    if (!field_equals(stage, "type", "Sequence"))
        return error_set(error, "the pre-tokenizer \"%s\" is not supported", field_text(stage, "type"));
    const json_t *stages = json_object_get(stage, "pretokenizers");
    for (size_t i = 0; i < json_array_size(stages); i++)
        if (!read_stage(splitter, json_array_get(stages, i), error))
            return false;
    return true;
}

bool splitter_read(Splitter *splitter, const json_t *description, Error *error) {
    return !description || read_stage(splitter, description, error);
}

bool splitter_adds_spaces(const Splitter *splitter) {
    return splitter->marks_start ||
           (splitter->count > 0 && splitter->stages[splitter->count - 1].prefix_space);
}

void splitter_free(Splitter *splitter) {
    for (int i = 0; i < splitter->count; i++)
        pcre2_code_free(splitter->stages[i].pattern);
}

typedef struct {
    const Splitter *splitter;
    const Bpe *bpe;
    pcre2_match_data *match;
    TokenList *out;
    Error *error;
} Splitting;

static bool run_stage(const Splitting *run, int stage, const char *text, size_t size);

static bool cut_at_matches(const Splitting *run, int stage, const char *text, size_t size) {
    const pcre2_code *pattern = run->splitter->stages[stage].pattern;
    bool drops_gaps = run->splitter->stages[stage].drops_gaps;
    size_t at = 0;
    while (pattern && at < size) {
        int code = pcre2_match(pattern, (PCRE2_SPTR)text, size, at, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                               run->match, NULL);
        if (code == PCRE2_ERROR_NOMATCH)
            break;
        if (code < 0)
            return explain_pcre2(code, "cannot split the text into words", run->error);
        const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(run->match);
        size_t start = bounds[0], end = bounds[1];
        if (!run_stage(run, stage + 1, text + at, drops_gaps ? 0 : start - at) ||
            !run_stage(run, stage + 1, text + start, end - start))
            return false;
        at = end;
    }
    return drops_gaps || run_stage(run, stage + 1, text + at, size - at);
}

static bool run_stage(const Splitting *run, int stage, const char *text, size_t size) {
    if (size == 0)
        return true;
    if (stage == run->splitter->count)
        return bpe_encode(run->bpe, text, size, run->out, run->error);
    if (!run->splitter->stages[stage].prefix_space || text[0] == ' ')
        return cut_at_matches(run, stage, text, size);
    Buffer spaced = {0};
    buffer_append_text(&spaced, " ");
    buffer_append(&spaced, text, size);
    bool ok = cut_at_matches(run, stage, spaced.data, spaced.size);
    buffer_free(&spaced);
    return ok;
}

static bool run_metaspace(const Splitting *run, Follows follows, const char *text, size_t size) {
    bool is_marked = size == 0 || text[0] == ' ' ||
                     (size >= strlen(SPACE_MARK) && memcmp(text, SPACE_MARK, strlen(SPACE_MARK)) == 0);
    bool prepends =
        follows == FOLLOWS_NOTHING ? run->splitter->marks_start : run->splitter->marks_after_added;
    Buffer marked = {0};
    normalizer_apply((Normalizer){.marks_spaces = true, .prepends = prepends && !is_marked}, follows, text,
                     size, &marked);
    bool ok = run_stage(run, 0, buffer_text(&marked), marked.size);
    buffer_free(&marked);
    return ok;
}

bool splitter_encode(const Splitter *splitter, const Bpe *bpe, Follows follows, const char *text, size_t size,
                     TokenList *out, Error *error) {
    Splitting run = {splitter, bpe, pcre2_match_data_create(1, NULL), out, error};
    if (!run.match)
        fatal("out of memory");
    bool ok = splitter->metaspace ? run_metaspace(&run, follows, text, size) : run_stage(&run, 0, text, size);
    pcre2_match_data_free(run.match);
    return ok;
}
