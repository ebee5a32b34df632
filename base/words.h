// A command line or an environment, as it is put together.
#pragma once

#include "base/memory.h"

typedef VECTOR(char *) Words;

// Appends copies, and keeps a NULL after the last, as exec wants. NULL ends the arguments.
__attribute__((sentinel)) void words_add(Words *words, ...);
void words_free(Words *words);
