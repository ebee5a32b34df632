// The forms in which models write calls of tools.
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { CALL_MAX_DEPTH = 16 }; // of the lists and objects in a call

typedef struct {
    const char *opener, *closer; // around each call; a form with no opener has one call as the whole turn
    // Moves `*at` over what lies between the two, and returns the call, or NULL if it is malformed.
    json_t *(*read)(const char **at, const char *end);
    bool trims_content; // of the message around the calls
} CallForm;

// The first is also that of a template which writes no calls.
extern const CallForm CALL_FORMS[];
extern const size_t CALL_FORM_COUNT;

// For a form with no opener: where the call starts, or NULL if the text is an answer.
const char *call_find_bare(const char *text);
// Reads from after the opener to after the closer. Arguments that are text get the types that the tool's
// schema in `tools` gives them. NULL if the call is malformed.
json_t *call_read(const CallForm *form, const char **at, const char *end, const json_t *tools);

// {"type": "function", "function": {"name": ..., "arguments": ...}}, which takes over `arguments`.
json_t *call_create(const char *name, json_t *arguments);
const char *call_name(const json_t *call);
json_t *call_arguments(const json_t *call);
