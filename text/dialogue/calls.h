// The forms in which models write calls of tools.
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { CALL_MAX_DEPTH = 16 }; // of the lists and objects in a call

typedef struct {
    const char *opener, *closer; // around each call; a form with no opener has one call as the whole turn
    // Moves `*at` over what lies between the two, and returns the call or a list of calls, or NULL if it is
    // malformed.
    json_t *(*read)(const char **at, const char *end);
    bool trims_content; // of the message around the calls
    bool has_channels;  // a turn is Harmony's messages, and it has no `read`
    bool is_mistral;    // a turn may start with [THINK], and may have to be without content to have calls
} CallForm;

// The first is also that of a template which writes no calls.
extern const CallForm CALL_FORMS[];
extern const size_t CALL_FORM_COUNT;

// For a form with no opener: where the call starts, or NULL if the text is an answer.
const char *call_find_bare(const char *text);
// Reads from after the opener to after the closer, and appends to `calls`. False if that is malformed.
bool call_read(const CallForm *form, const char **at, const char *end, const json_t *tools, json_t *calls);
// Appends a call, whose arguments that are text get the types that the tool's schema in `tools` gives them.
// False if it is NULL or past a limit.
bool call_accept(json_t *call, const json_t *tools, json_t *calls);
// Takes both over. NULL unless they are a text and an object.
json_t *call_if_whole(json_t *name, json_t *arguments);

// Mistral's older templates want nine letters or digits that tie a reply to its call.
#define CALL_TRIAL_ID "baton0000"
// Gives the call that id, and returns it.
json_t *call_with_trial_id(json_t *call);
// The id that the model gave the call, if it is such a one, or else that.
const char *call_id(const json_t *call);

// {"type": "function", "function": {"name": ..., "arguments": ...}}, which takes over `arguments`.
json_t *call_create(const char *name, json_t *arguments);
const char *call_name(const json_t *call);
json_t *call_arguments(const json_t *call);
