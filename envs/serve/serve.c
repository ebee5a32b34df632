#include "envs/serve/serve.h"

#include "base/python.h"
#include "envs/serve/http.h"
#include "envs/serve/native.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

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
    Wire wire = {socket, plan->kind == SERVICE_PYTHON, .is_trusted = true};
    Error error;
    if (plan->kind == SERVICE_PYTHON)
        become_python(socket, plan, &error);
    else if (plan->kind == SERVICE_PROGRAM)
        become_program(socket, plan->program, &error);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    json_decref(wire_await(&wire)); // the plan says all that `setup` does
    bool served = (plan->kind == SERVICE_NATIVE && serve_native(&wire, plan, &error)) ||
                  (plan->kind == SERVICE_HTTP && serve_http(&wire, plan, &error));
    if (!served) {
        wire_reply(&wire, NULL, "error", json_pack("{s:o}", "message", text_or_null(error.message)));
        wire_flush(&wire);
    }
    wire_free(&wire);
    return served ? EXIT_DONE : EXIT_FAILED;
}
