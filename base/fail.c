#include "base/fail.h"

#include "base/redact.h"
#include "base/terminal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int current_rank = -1, fatal_status = EXIT_FAILED;
static const char *_Atomic current_phase = "start-up";
static char *phase_mirror;
static void (*cause_keeper)(const char *cause);

void fail_set_fatal_status(int status) {
    fatal_status = status;
}

void fail_set_keeper(void (*keep)(const char *cause)) {
    cause_keeper = keep;
}

void fail_set_rank(int rank) {
    current_rank = rank;
}

void fail_set_phase(const char *phase) {
    current_phase = phase;
    if (phase_mirror)
        snprintf(phase_mirror, PHASE_BYTES, "%s", phase);
}

void fail_mirror_phase(char place[PHASE_BYTES]) {
    phase_mirror = place;
}

const char *fail_phase(void) {
    return current_phase;
}

static void report(const char *cause) {
    char text[sizeof(Error) + 2 * (size_t)PHASE_BYTES];
    if (current_rank >= 0)
        snprintf(text, sizeof text, "rank %d, in %s: %s", current_rank, fail_phase(), cause);
    else
        snprintf(text, sizeof text, "%s", cause);
    fflush(stdout);
    char line[sizeof text + sizeof "baton: \n"];
    snprintf(line, sizeof line, "baton: %s\n", text);
    terminal_print(stderr, line);
    if (cause_keeper)
        cause_keeper(text);
}

void fail_requirement(const char *file, int line, const char *condition) {
    Error error;
    error_format(&error, "bug at %s:%d: %s does not hold", file, line, condition);
    report(error.message);
    abort();
}

__attribute__((noreturn)) static void leave(int status, const char *format, va_list arguments) {
    Error error;
    vsnprintf(error.message, sizeof error.message, format, arguments);
    redact_message(error.message, sizeof error.message);
    report(error.message);
    // Other threads are still at work, so exit handlers must not run under them.
    _exit(status);
}

void fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    leave(fatal_status, format, arguments);
}

void fatal_transient(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    leave(EXIT_FAILED, format, arguments);
}

void error_format(Error *error, const char *format, ...) {
    // Formats into a copy, since an argument may be the old message.
    Error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    redact_message(fresh.message, sizeof fresh.message);
    *error = fresh;
}

void error_prepend(Error *error, const char *format, ...) {
    Error context;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.message, sizeof context.message, format, arguments);
    va_end(arguments);
    error_format(error, "%s: %s", context.message, error->message);
}
