// What every Check suite's main needs.
#pragma once

#include <check.h>
#include <string.h>

// The exit status that ctest reports as a skip.
enum { EXIT_SKIPPED = 77 };

// Runs the tests and returns the exit status.
int suite_run(const char *name, TCase *tests);

// A fresh folder that is removed when the suite ends. The caller frees the name.
char *suite_folder(void);
// Writes `text` to a file in `folder`, and returns its path, which the caller frees.
char *suite_write(const char *folder, const char *name, const char *text);

#define assert_contains(text, part) ck_assert_msg(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)
