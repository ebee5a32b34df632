// Learns from a chat template in which form its model writes calls.
#pragma once

#include "text/dialogue/format.h"
#include "text/prompt.h"

// Has the template write a call after `prompt`, whose rendering is `prompt_text`, and sets `format->form` to
// the form that reads it back. `format->shows_tools` must be set already.
bool detect_call_form(DialogueFormat *format, const Prompt *prompt, const char *prompt_text, Error *error);
