// The arguments of a command.
#pragma once

#include "base/fail.h"

typedef struct {
    const char *name;           // as in "--to"; NULL ends a list of options
    const char *value;          // its default, until it is given; a flag that is given has its own name
    const char *const *choices; // if only these will do; NULL ends them
    bool is_flag, is_needed;
    int choice; // the index of its value among the choices
} Option;

typedef struct {
    int least, most;
    const char *needed; // what to say if they are too few, as in "a run's folder is needed"
    char **items;       // they lie in argv
    int count;
} Operands;

// Takes main's arguments, and moves the operands to their front. A value follows its option, or an equals
// sign.
bool options_parse(int argc, char **argv, Option *options, Operands *operands, Error *error);
