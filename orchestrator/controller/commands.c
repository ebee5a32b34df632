#include "orchestrator/controller/commands.h"

#include "base/log.h"
#include "orchestrator/controller/placing/rescaling.h"
#include "orchestrator/controller/reporting/status.h"

#include <string.h>

static bool is_named(const json_t *request, const char *name) {
    const char *given = json_string_value(json_object_get(request, "command"));
    return given && strcmp(given, name) == 0;
}

static bool stop(Commands *commands, const json_t *request, Error *error) {
    Run *run = commands->run;
    if (run->is_stopping || run->step == run->job->steps)
        return true;
    if (!checkpointer_save_now(commands->checkpointer, error))
        return false;
    const char *reason = json_string_value(json_object_get(request, "reason"));
    log_info("stopped after step %d (%s); the same command goes on from there", run->step,
             reason ? reason : "baton stop");
    run->is_stopping = true;
    return true;
}

static bool carry_out(Commands *commands, const json_t *request, json_t *reply, Error *error) {
    if (is_named(request, "checkpoint"))
        return checkpointer_save_now(commands->checkpointer, error);
    if (is_named(request, "stop"))
        return stop(commands, request, error);
    if (is_named(request, "rescale"))
        return rescaling_obey(commands->placing, request, reply, error);
    if (!is_named(request, "status"))
        return error_set(error, "this job does not know that command");
    status_describe(commands->run, reply);
    return true;
}

static void answer(Commands *commands, PendingCommand command) {
    json_t *reply = json_object();
    Error error;
    bool ok = carry_out(commands, command.request, reply, &error);
    json_object_set_new(reply, "ok", json_boolean(ok));
    json_object_set_new(reply, "step", json_integer(commands->run->step));
    if (!ok)
        json_object_set_new(reply, "error", json_string(error.message));
    message_send_json(commands->run->workers.link, operator_address, (Message){MESSAGE_DONE, command.tag},
                      reply);
    json_decref(reply);
    json_decref(command.request);
}

static bool hear_command(void *context, Message *message) {
    Commands *commands = context;
    PendingCommand command = {message->tag, message_json(message)};
    if (is_named(command.request, "status"))
        answer(commands, command);
    else
        PUSH(&commands->pending, command);
    return true;
}

void commands_open(Commands *commands, Run *run, Checkpointer *checkpointer, Placing *placing) {
    *commands = (Commands){run, checkpointer, placing};
    workers_listen(&run->workers, (Listener){MESSAGE_COMMAND, hear_command, commands});
}

// More may come while one is carried out.
bool commands_run(Commands *commands) {
    for (size_t i = 0; i < commands->pending.count; i++)
        answer(commands, commands->pending.items[i]);
    commands->pending.count = 0;
    return !commands->run->is_stopping;
}

void commands_close(Commands *commands) {
    commands_run(commands);
    free(commands->pending.items);
}
