// Messages for the person at the terminal. Each is one line on standard error, as terminal_print shows it.
#pragma once

#include "base/fail.h"

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);

// Prints the error and returns EXIT_BAD_INPUT.
int log_bad_input(const Error *error);
