// The tools of a job, and the built-in ones. docs/rewards.md says what each one does.
#pragma once

#include "base/buffer.h"
#include "envs/external.h"
#include "envs/sandbox/spec.h"

typedef enum {
    TOOL_PYTHON,
    TOOL_ENVIRONMENT,
    TOOL_PROGRAM,
    TOOL_FIRST_BUILTIN, // the types from here on are built in
    TOOL_CALCULATOR = TOOL_FIRST_BUILTIN,
    TOOL_CODE,
} ToolType;

typedef struct {
    ToolType type;
    char *name;          // of an environment, for rows to choose it by
    char *class_name;    // of an environment
    SandboxSpec sandbox; // of the code tool
    External external;
} ToolSpec;

// As a job file spells them, by ToolType; NULL ends the list.
extern const char *const tool_type_names[];

// A built-in tool that is ready for calls. It lives in an environment worker, which has one thread.
typedef struct Tool Tool;

// NULL if it cannot work on this host. The spec outlives it.
Tool *tool_create(const ToolSpec *spec, Error *error);
// {"type": "function", "function": {name, description, parameters}}. The caller releases it.
json_t *tool_schema(const Tool *tool);
// Appends the reply or, if false, what went wrong. `arguments` is an object that the model wrote.
bool tool_call(Tool *tool, const json_t *arguments, Buffer *reply);
void tool_free(Tool *tool);
