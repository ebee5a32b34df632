#include "envs/serve/serve.h"

#include "base/python.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

json_t *serve_take(Wire *wire) {
    Packed frame;
    if (wire_take(wire, UINT32_MAX, &frame) != FRAME_WHOLE)
        return NULL;
    frame.keeps_bytes = true;
    json_t *request = unpack_map(frame);
    if (!request)
        fatal("a row or a tool's arguments hold over %d values or %d levels", UNPACK_MAX_VALUES,
              UNPACK_MAX_DEPTH);
    return request;
}

// An idle worker has no deadline: it ends with its rank.
json_t *serve_await(Wire *wire) {
    json_t *request;
    while (!(request = serve_take(wire)) && wire_fill(wire))
        continue;
    return request;
}

static void put(Wire *wire, const char *type, const char *key, int64_t number, const json_t *rest) {
    Fields fields = {0};
    fields_text(&fields, "type", type);
    fields_integer(&fields, key, number);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)rest, name, value) fields_json(&fields, name, value);
    wire_put(wire, &fields, NULL);
    fields_free(&fields);
}

static int64_t id_of(const json_t *request) {
    return json_integer_value(json_object_get(request, "id"));
}

void serve_ready(Wire *wire, const json_t *offer) {
    put(wire, "ready", "version", PROTOCOL_VERSION, offer);
}

void serve_result(Wire *wire, const json_t *request, const json_t *result) {
    put(wire, "result", "id", id_of(request), result);
}

// The text need not be valid UTF-8, since the reader repairs it.
void serve_error(Wire *wire, const json_t *request, const char *message) {
    json_t *error = json_pack("{s:o}", "message", json_string_nocheck(message));
    put(wire, "error", "id", id_of(request), error);
    json_decref(error);
}

int serve_refuse(Wire *wire, const Error *error) {
    serve_error(wire, NULL, error->message);
    wire_flush(wire);
    return EXIT_FAILED;
}

// The bridge talks over a descriptor of its own, since whatever Python loads may print.
static void become_python(int socket, const ServicePlan *plan, Error *error) {
    char *descriptor = string_format("%d", socket);
    char **command =
        python_command(plan->spec->python, "baton.bridge", (const char *[]){descriptor, NULL}, error);
    free(descriptor);
    if (!command)
        return;
    execv(command[0], command);
    error_format(error, "cannot start %s: %s", command[0], strerror(errno));
    python_command_free(command);
}

static void become_program(int socket, const External *program, Error *error) {
    char **command = NEW(char *, program->args.count + 2);
    command[0] = program->path;
    for (int32_t i = 0; i < program->args.count; i++)
        command[i + 1] = program->args.items[i];
    dup2(socket, STDIN_FILENO);
    dup2(socket, STDOUT_FILENO);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    execv(command[0], command);
    error_format(error, "cannot run it: %s", strerror(errno));
    free(command);
}

int serve_plan(int socket, const void *context) {
    const ServicePlan *plan = context;
    Wire wire = {socket};
    Error error;
    if (plan->kind == SERVICE_PYTHON)
        become_python(socket, plan, &error);
    else if (plan->kind == SERVICE_PROGRAM)
        become_program(socket, plan->program, &error);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    json_decref(serve_await(&wire)); // the plan says all that `setup` does
    int status = plan->kind == SERVICE_NATIVE ? serve_native(&wire, plan)
                 : plan->kind == SERVICE_HTTP ? serve_http(&wire, plan)
                                              : serve_refuse(&wire, &error);
    wire_free(&wire);
    return status;
}
