// The values of a template, which behave as Python's do. They live as long as their pass.
#pragma once

#include "text/jinja/str.h"

#include <jansson.h>

typedef enum {
    VALUE_ABSENT, // an argument that was not given; no template sees it
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_VIEW,      // of a dict: it has a length but no index
    VALUE_GENERATOR, // always true, of unknown length, and empty once it has been read
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
} ValueKind;

typedef struct List List;
typedef struct Dict Dict;
typedef struct Loop Loop;
typedef struct Macro Macro;
typedef struct Function Function;

typedef struct {
    ValueKind kind;
    bool markup; // a string from `safe` or `escape`: `+` escapes what is joined to it
    union {
        int64_t integer; // a bool too
        double real;
        Str string; // of an undefined value: what was looked for
        List *list; // from VALUE_LIST to VALUE_GENERATOR
        Dict *dict; // a namespace too
        Loop *loop;
        const Macro *macro;
        const Function *function;
    };
} Value;

struct List {
    Value *items;
    size_t count, capacity;
};

// In the order of insertion.
struct Dict {
    List keys, values;
};

Value value_undefined(Str name);
Value value_none(void);
Value value_bool(bool truth);
Value value_int(int64_t integer);
Value value_float(double real);
Value value_string(Str string);
// A string that is markup if `origin` is.
Value value_string_like(Value origin, Str string);
// An empty one, of a kind from VALUE_LIST to VALUE_GENERATOR.
Value value_sequence(Pass *pass, ValueKind kind);
// Shares the items, which nobody may change afterwards.
Value value_sequence_of(Pass *pass, ValueKind kind, List items);
Value value_dict(Pass *pass);
// Borrows the strings of `json`.
Value value_from_json(Pass *pass, const json_t *json);

// Wide enough for every integer and every float.
long double value_exact(Value number);
bool value_equal(Pass *pass, Value a, Value b);
// How many items at the start are equal.
size_t value_common_prefix(Pass *pass, const List *a, const List *b);

void value_push(Pass *pass, List *list, Value item);
// VALUE_ABSENT if there is no such key.
Value value_lookup(Pass *pass, const Dict *dict, Value key);
void value_store(Pass *pass, Dict *dict, Value key, Value item);
// The (key, value) tuples.
List value_pairs(Pass *pass, const Dict *dict);

const char *value_type_name(Value value);
bool value_is_integer(Value value);
bool value_is_number(Value value);
bool value_is_indexed(Value value); // a list, a tuple or a range
// Neither absent nor none.
bool value_is_given(Value value);
bool value_truth(Value value);

// These fail the pass if the value is of another type.
void value_need_defined(Pass *pass, Value value);
int64_t value_need_int(Pass *pass, Value value);
double value_need_real(Pass *pass, Value value);
Str value_need_string(Pass *pass, Value value);
size_t value_length(Pass *pass, Value value);
// What a loop over the value visits. Not to be changed.
List value_iterate(Pass *pass, Value value);
