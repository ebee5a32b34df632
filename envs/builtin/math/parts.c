#include "envs/builtin/math/parts.h"

void parts_split(Formula whole, const char *separator, Parts *out) {
    out->count = 0;
    int depth = 0;
    const char *start = whole.text.start;
    for (TextSpan rest = whole.text; span_size(rest) > 0 && out->count < MAX_PARTS;) {
        const char *at = rest.start;
        if (depth == 0 && *at == separator[0] && latex_eat(&rest, separator)) {
            out->items[out->count++] = (Formula){span_trim((TextSpan){start, at}), whole.sign};
            start = rest.start;
        } else {
            depth += bracket_step((unsigned char)*rest.start++);
        }
    }
    if (out->count == MAX_PARTS) {
        out->count = 0;
        start = whole.text.start;
    }
    out->items[out->count++] = (Formula){span_trim((TextSpan){start, whole.text.end}), whole.sign};
}

bool parts_unwrap(Formula *formula, const char *open, const char *close) {
    TextSpan inside = formula->text;
    if (!span_eat(&inside, open) || span_size(inside) < strlen(close))
        return false;
    inside.end -= strlen(close);
    if (!span_is((TextSpan){inside.end, formula->text.end}, close))
        return false;
    int depth = 0;
    for (const char *at = inside.start; at < inside.end && depth >= 0; at++)
        depth += bracket_step((unsigned char)*at);
    if (depth == 0)
        formula->text = span_trim(inside);
    return depth == 0;
}
