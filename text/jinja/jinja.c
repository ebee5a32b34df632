#include "text/jinja/jinja.h"

#include "base/memory.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parse_statement.h"

struct JinjaTemplate {
    char *name;
    Str source;      // the caller's, and only while compiling
    Block *memory;   // holds the tree
    Statement *body; // NULL for an empty template
};

typedef struct {
    const Statement *body;
    const json_t *variables;
    Buffer *out;
} Rendering;

static void compile(Pass *pass, void *argument) {
    JinjaTemplate *compiled = argument;
    Parser parser = {.pass = pass, .token = lex_template(pass, compiled->source)};
    compiled->body = parse_template(&parser);
}

bool jinja_compile(JinjaTemplate **out, const char *name, const char *source, size_t size, Error *error) {
    JinjaTemplate *compiled = NEW(JinjaTemplate, 1);
    compiled->name = string_clone(name);
    compiled->source = (Str){source, size};
    Pass pass = {.name = name, .line = 1, .error = error};
    bool ok = pass_run(&pass, compile, compiled);
    compiled->memory = pass.memory;
    if (!ok)
        jinja_free(compiled);
    *out = ok ? compiled : NULL;
    return ok;
}

static void render(Pass *pass, void *argument) {
    const Rendering *rendering = argument;
    Str text = interpret_template(pass, rendering->body, *value_from_json(pass, rendering->variables).dict);
    buffer_append(rendering->out, text.data, text.size);
}

bool jinja_render(const JinjaTemplate *compiled, const json_t *variables, int64_t now, Buffer *out,
                  Error *error) {
    REQUIRE(json_is_object(variables));
    Pass pass = {.name = compiled->name, .line = 1, .now = now, .error = error};
    bool ok = pass_run(&pass, render, &(Rendering){compiled->body, variables, out});
    pass_free_memory(pass.memory);
    return ok;
}

void jinja_free(JinjaTemplate *compiled) {
    if (!compiled)
        return;
    pass_free_memory(compiled->memory);
    free(compiled->name);
    free(compiled);
}
