#include "orchestrator/controller/orders.h"

#include "base/log.h"
#include "orchestrator/controller/placing/rescaling.h"
#include "orchestrator/controller/reporting/status.h"
#include "orchestrator/controller/saving.h"

#include <string.h>

// Each adds what it has to say to `reply`.
typedef bool Handler(Controller *controller, const json_t *command, json_t *reply, Error *error);

static bool status(Controller *controller, const json_t *command, json_t *reply, Error *error) {
    (void)command, (void)error;
    status_describe(controller, reply);
    return true;
}

static bool checkpoint(Controller *controller, const json_t *command, json_t *reply, Error *error) {
    (void)command, (void)reply;
    return saving_now(controller, error);
}

static bool stop(Controller *controller, const json_t *command, json_t *reply, Error *error) {
    (void)reply;
    if (controller->is_stopping || controller->step == controller->job->steps)
        return true;
    if (!saving_now(controller, error))
        return false;
    const char *reason = json_string_value(json_object_get(command, "reason"));
    progress_end_line(&controller->progress);
    log_info("stopped after step %d (%s); the same command goes on from there", controller->step,
             reason ? reason : "baton stop");
    controller->is_stopping = true;
    return true;
}

static bool unknown(Controller *controller, const json_t *command, json_t *reply, Error *error) {
    (void)controller, (void)command, (void)reply;
    return error_set(error, "this job does not know that command");
}

static Handler *handler_of(const json_t *command) {
    static const struct {
        const char *name;
        Handler *handler;
    } handlers[] = {
        {"status", status}, {"checkpoint", checkpoint}, {"stop", stop}, {"rescale", rescaling_obey}};
    const char *name = json_string_value(json_object_get(command, "command"));
    for (size_t i = 0; name && i < LENGTH(handlers); i++)
        if (strcmp(name, handlers[i].name) == 0)
            return handlers[i].handler;
    return unknown;
}

static void obey(Controller *controller, Order order) {
    json_t *reply = json_object();
    Error error;
    bool ok = handler_of(order.command)(controller, order.command, reply, &error);
    json_object_set_new(reply, "ok", json_boolean(ok));
    json_object_set_new(reply, "step", json_integer(controller->step));
    if (!ok)
        json_object_set_new(reply, "error", json_string(error.message));
    message_send_json(controller->workers.link, operator_address, (Message){MESSAGE_DONE, order.tag}, reply);
    json_decref(reply);
    json_decref(order.command);
}

static bool hear_command(void *context, Message *message) {
    Controller *controller = context;
    Order order = {message->tag, message_json(message)};
    Handler *handler = handler_of(order.command);
    if (handler == status || handler == unknown)
        obey(controller, order);
    else
        PUSH(&controller->orders, order);
    return true;
}

void orders_listen(Controller *controller) {
    workers_listen(&controller->workers, (Listener){MESSAGE_COMMAND, hear_command, controller});
}

// More may come while one is carried out.
bool orders_carry_out(Controller *controller) {
    for (size_t i = 0; i < controller->orders.count; i++)
        obey(controller, controller->orders.items[i]);
    controller->orders.count = 0;
    return !controller->is_stopping;
}

void orders_close(Controller *controller) {
    orders_carry_out(controller);
    free(controller->orders.items);
}
