#include "envs/tools.h"

#include "base/memory.h"
#include "envs/builtin/arithmetic.h"
#include "envs/builtin/code.h"

const char *const tool_type_names[] = {"python", "environment", "program", "calculator", "code", NULL};

// Each takes one text. Its words are part of every prompt, so a change to them changes every job's weights.
typedef struct {
    const char *description, *parameter, *parameter_description;
    bool (*call)(Tool *tool, TextSpan argument, Buffer *reply);
} Builtin;

struct Tool {
    const char *name;
    const Builtin *builtin;
    Sandbox *sandbox;
};

static bool calculate(Tool *tool, TextSpan expression, Buffer *reply) {
    (void)tool;
    Quantity value;
    Error error;
    bool ok = arithmetic_evaluate(expression, &value, &error);
    if (ok)
        arithmetic_format(value, reply);
    else
        buffer_append_text(reply, error.message);
    return ok;
}

static bool run_code(Tool *tool, TextSpan code, Buffer *reply) {
    TextSpan bare = span_trim(code);
    return code_run_cell(tool->sandbox, span_eat(&bare, "```") ? code_find(code) : code, reply);
}

static const Builtin BUILTINS[] = {
    [TOOL_CALCULATOR] = {"Works out an arithmetic expression.", "expression",
                         "Numbers, + - * / // % **, brackets and functions such as sqrt, as in (2 + 3) * 4.",
                         calculate},
    [TOOL_CODE] = {"Runs a Python program and returns what it prints. Nothing is kept between calls.", "code",
                   "The whole program.", run_code},
};

Tool *tool_create(const ToolSpec *spec, Error *error) {
    REQUIRE(spec->type >= TOOL_FIRST_BUILTIN && spec->type < LENGTH(BUILTINS));
    Tool tool = {tool_type_names[spec->type], &BUILTINS[spec->type]};
    if (spec->type == TOOL_CODE && !(tool.sandbox = sandbox_open(&spec->sandbox, error)))
        return NULL;
    return CLONE(Tool, &tool, 1);
}

json_t *tool_schema(const Tool *tool) {
    const Builtin *builtin = tool->builtin;
    return json_pack("{ss s{ss ss s{ss s{s{ss ss}} s[s]}}}", "type", "function", "function", "name",
                     tool->name, "description", builtin->description, "parameters", "type", "object",
                     "properties", builtin->parameter, "type", "string", "description",
                     builtin->parameter_description, "required", builtin->parameter);
}

bool tool_call(Tool *tool, const json_t *arguments, Buffer *reply) {
    const json_t *argument = json_object_get(arguments, tool->builtin->parameter);
    if (json_is_string(argument))
        return tool->builtin->call(tool, span_of_json(argument), reply);
    buffer_format(reply, "%s needs the argument \"%s\", a string", tool->name, tool->builtin->parameter);
    return false;
}

void tool_free(Tool *tool) {
    sandbox_close(tool->sandbox);
    free(tool);
}
