#include "base/terminal.h"

#include <string.h>
#include <utf8proc.h>

// Unicode's Bidi_Control.
static bool reorders(int32_t code) {
    return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static bool controls(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (category == UTF8PROC_CATEGORY_CC && code != '\n' && code != '\t') ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

Visible terminal_next(const char *text, size_t size) {
    int32_t code;
    utf8proc_ssize_t taken = utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)size, &code);
    Visible visible = {.taken = taken > 0 ? (size_t)taken : 1};
    if (taken <= 0)
        snprintf(visible.text, sizeof visible.text, "\\x%02x", (unsigned char)*text);
    else if (controls(code) || reorders(code))
        snprintf(visible.text, sizeof visible.text, "\\u%04x", (uint16_t)code);
    else
        memcpy(visible.text, text, visible.taken);
    return visible;
}

bool terminal_print(FILE *out, const char *text) {
    char chunk[8192];
    for (const char *end = text + strlen(text); text < end;) {
        char *next = chunk;
        while (text < end && next + sizeof(Visible) < chunk + sizeof chunk) {
            Visible visible = terminal_next(text, (size_t)(end - text));
            next = stpcpy(next, visible.text);
            text += visible.taken;
        }
        if (fputs(chunk, out) == EOF)
            return false;
    }
    return true;
}
