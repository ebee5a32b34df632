#include "text/data/python_json.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

// Appends a word or a number, in a form that Jansson takes.
static void append_token(Buffer *out, Stretch written) {
    char *token = string_format("%.*s", (int)stretch_size(written), written.at), *end;
    const char *digits = token + (*token == '-');
    errno = 0;
    strtoll(token, &end, 10);
    if (errno && !*end)
        buffer_format(out, "\"%s\"", token);
    else if (strcmp(token, "NaN") == 0 || strcmp(digits, "Infinity") == 0 ||
             (isdigit((uint8_t)*digits) && isinf(strtod(token, &end)) && !*end))
        buffer_append_text(out, "null");
    else
        buffer_append_text(out, token);
    free(token);
}

static void append_standard(Buffer *out, Stretch text) {
    while (text.at < text.end) {
        const char *start = text.at;
        while (text.at < text.end && (isalnum((uint8_t)*text.at) || (*text.at && strchr("+-.", *text.at))))
            text.at++;
        if (text.at > start) {
            append_token(out, (Stretch){start, text.at});
            continue;
        }
        if (*text.at++ == '"')
            stretch_skip_string(&text);
        buffer_append(out, start, (size_t)(text.at - start));
    }
}

static void explain(const json_error_t *fault, Error *error) {
    static const char *const hints[][2] = {
        {"near '''", "; JSON takes double quotes"},
        {"near '\u201c", "; JSON takes straight quotes"},
        {"near '\u00a0", "; this is a no-break space"},
        {"near '/", "; JSON has no comments"},
        {"near '#", "; JSON has no comments"},
        {"near 'True'", "; JSON writes true"},
        {"near 'False'", "; JSON writes false"},
        {"near 'None'", "; JSON writes null"},
        {"invalid escape", "; a backslash must be doubled"},
        {"unable to decode", "; the text is not UTF-8, so save it as UTF-8"},
        {"parsing depth", "; values are nested more than 2048 deep"}};
    const char *hint = "";
    for (size_t i = 0; i < LENGTH(hints); i++)
        hint = strstr(fault->text, hints[i][0]) ? hints[i][1] : hint;
    if (fault->line > 1)
        error_format(error, "broken JSON at column %d of its line %d: %s%s", fault->column, fault->line,
                     fault->text, hint);
    else
        error_format(error, "broken JSON at column %d: %s%s", fault->column, fault->text, hint);
}

json_t *python_json_load(Stretch text, Error *error) {
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_t *value = json_loadb(text.at, stretch_size(text), flags, NULL);
    if (value)
        return value;
    Buffer standard = {0};
    append_standard(&standard, text);
    json_error_t fault;
    value = json_loadb(buffer_text(&standard), standard.size, flags, &fault);
    if (!value)
        explain(&fault, error);
    buffer_free(&standard);
    return value;
}
