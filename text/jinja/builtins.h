// Filters, tests, methods and global functions: one table row each.
#pragma once

#include "text/jinja/value.h"

enum { MOST_PARAMETERS = 4 };

typedef struct {
    List positional;
    Dict named;
} Arguments;

typedef struct {
    Pass *pass;
    Value self;                   // what is filtered or tested, or whose method is called
    Value given[MOST_PARAMETERS]; // in the order of the row's parameters; absent if left out
    Arguments rest;               // what a variadic row got beyond them
    int variant;
} Call;

typedef struct {
    const char *name;               // NULL ends a table
    Value (*run)(const Call *call); // NULL for what Python has and this renderer refuses
    int variant;                    // tells apart the rows that share `run`
    int required;
    const char *parameters[MOST_PARAMETERS];
    bool variadic;
} Builtin;

struct Function {
    const Builtin *builtin;
    Value self;
};

extern const Builtin JINJA_GLOBALS[], JINJA_TESTS[], JINJA_SCALAR_FILTERS[], JINJA_SEQUENCE_FILTERS[],
    JINJA_STRING_METHODS[];

// NULL if there is none.
const Builtin *builtin_find(const Builtin *table, Str name);
Value builtin_bind(Pass *pass, const Builtin *builtin, Value self);
Value builtin_call(Pass *pass, const Builtin *builtin, Value self, const Arguments *arguments);

Value builtin_filter(Pass *pass, Str name, Value input, const Arguments *arguments);
bool builtin_test(Pass *pass, Str name, Value subject, const Arguments *arguments);

Value builtin_given_or(const Call *call, int index, Value fallback);
