// Messages for the person at the terminal. Each is one line on standard error, as terminal_print shows it.
#pragma once

#include "base/fail.h"

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);

// For a terminal: a line of ours that the next call overwrites. Any other message begins below it.
void log_status(const char *line, bool is_last);

// Prints the error and returns EXIT_BAD_INPUT.
int log_bad_input(const Error *error);
