// How commands are described: for help, and for a shell's completion.
#pragma once

#include <stdio.h>

typedef struct {
    const char *name, *arguments, *help, *example;
    int least_arguments;
    int (*run)(int argc, char **argv);
} CommandRow;

// A row without a name ends it.
extern const CommandRow command_table[];

// NULL if there is none of that name.
const CommandRow *usage_find(const char *name);
void usage_print_command(FILE *out, const CommandRow *command);
void usage_print(FILE *out);
