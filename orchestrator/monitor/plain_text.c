#include "orchestrator/monitor/plain_text.h"

#include "base/terminal.h"

#include <string.h>

// Each `special` character is followed by `sequel`.
static void append_visibly(Buffer *out, const char *text, size_t size, char special, const char *sequel) {
    for (const char *end = text + size; text < end;) {
        Visible visible = terminal_next(text, (size_t)(end - text));
        buffer_append_text(out, visible.text);
        if (*text == special)
            buffer_append_text(out, sequel);
        text += visible.taken;
    }
}

void plain_text_for_terminal(Buffer *out, const char *text, size_t size) {
    append_visibly(out, text, size, '\n', "");
}

static bool is_one_of(char character, const char *set) {
    return character && strchr(set, character);
}

void plain_text_for_csv(Buffer *out, const char *text, size_t size) {
    size_t first = 0;
    while (first < size && is_one_of(text[first], " \t\n"))
        first++;
    bool is_formula = first < size && is_one_of(text[first], "=+-@"), needs_quotes = false;
    for (size_t i = 0; i < size; i++)
        needs_quotes |= is_one_of(text[i], "\",;\t\n"); // some spreadsheets split at ; or a tab
    buffer_format(out, "%s%s", needs_quotes ? "\"" : "", is_formula ? "'" : "");
    append_visibly(out, text, size, '"', "\"");
    buffer_append_text(out, needs_quotes ? "\"" : "");
}

// Unlike a fence, indentation cannot be closed from within.
void plain_text_for_markdown(Buffer *out, const char *text, size_t size) {
    buffer_append_text(out, "    ");
    append_visibly(out, text, size, '\n', "    ");
    buffer_append_text(out, "\n\n");
}
