// A model's text may hold anything. These keep it from meaning something to whatever shows it.
#pragma once

#include "base/buffer.h"

// Appends UTF-8 text with each control character but line feed and tab spelt out, as in \u001b. JSON stays
// JSON, with the same value.
void plain_text_for_terminal(Buffer *out, const char *text, size_t size);
// The same as one cell of CSV. Text that a spreadsheet would take for a formula gains a leading apostrophe.
void plain_text_for_csv(Buffer *out, const char *text, size_t size);
// The same as a block of code in Markdown.
void plain_text_for_markdown(Buffer *out, const char *text, size_t size);
