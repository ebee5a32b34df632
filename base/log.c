#include "base/log.h"

#include "base/redact.h"
#include "base/terminal.h"

#include <stdarg.h>
#include <stdatomic.h>

static _Atomic bool status_is_open;

// One write a line keeps the lines of threads and ranks apart.
static void write_line(const char *prefix, const char *format, va_list arguments) {
    char text[4096], line[sizeof text + 16];
    vsnprintf(text, sizeof text, format, arguments);
    redact_message(text, sizeof text);
    snprintf(line, sizeof line, "%s%s%s\n", atomic_exchange(&status_is_open, false) ? "\n" : "", prefix,
             text);
    terminal_print(stderr, line);
}

void log_info(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_status(const char *line, bool is_last) {
    fprintf(stderr, "\r%s\033[K%s", line, is_last ? "\n" : "");
    status_is_open = !is_last;
}

int log_bad_input(const Error *error) {
    log_info("baton: %s", error->message);
    return EXIT_BAD_INPUT;
}
