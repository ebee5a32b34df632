// Every account on a host can read a process's command line, and only its owner its environment. So an
// override that may hold a secret reaches the ranks in a variable.
#pragma once

#include "base/words.h"

// Moves such values into this process's environment. `arguments` follow the program's name, and NULL ends
// them.
Words arguments_conceal(char *const *arguments);
// Copies the arguments with their whole values, and blots out such values in this process's command line.
// `arguments` are main's. Call it before there are threads.
Words arguments_recover(char **arguments);
