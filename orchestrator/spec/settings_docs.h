// The settings in words: for error messages, and for the reference page.
#pragma once

#include "base/buffer.h"
#include "orchestrator/spec/settings.h"

// Appends what the setting may be, as in "a number above 0".
void setting_describe(const Setting *setting, Buffer *out);
// Appends the page on settings, in Markdown.
void job_write_reference(Buffer *out);
