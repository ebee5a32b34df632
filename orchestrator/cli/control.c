// `baton status`, `rescale`, `checkpoint` and `stop`.
#include "orchestrator/cli/commands.h"

#include "base/clock.h"
#include "base/json_values.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/cli/status_table.h"
#include "orchestrator/control/client.h"
#include "orchestrator/control/request.h"
#include "orchestrator/control/run_status.h"
#include "orchestrator/planner/wording.h"
#include "orchestrator/spec/schema.h"
#include "orchestrator/store/failure_log.h"

#include <math.h>
#include <string.h>

// A network file system may take a minute to show a new file.
enum { STATUS_SECONDS = 70 };

typedef struct {
    const char *name, *run;
    json_t *request, *answer;
    bool wants_json;
    Error error;
} Call;

// Text of no known form becomes a value that request_check refuses.
static json_t *parse_value(const char *text) {
    bool flag;
    if (schema_flag(text, &flag))
        return json_boolean(flag);
    return json_integer(text[strspn(text, "0123456789")] ? 0 : strtoll(text, NULL, 10));
}

static bool parse_rescale(json_t *request, int argc, char **argv, Operands *run, Error *error) {
    enum { DRY_RUN, HOSTS, SETTINGS, MOST_OPTIONS = 16 };
    Option options[MOST_OPTIONS] = {{"--dry-run", .is_flag = true}, {"--hosts"}};
    for (int i = 0; rescale_settings[i].field; i++)
        options[SETTINGS + i].name = rescale_settings[i].option;
    if (!options_parse(argc, argv, options, run, error))
        return false;
    if (options[DRY_RUN].value)
        json_object_set_new(request, "dry_run", json_true());
    if (options[HOSTS].value && json_object_set_new(request, "hosts", json_string(options[HOSTS].value)) != 0)
        return error_set(error, "--hosts is not UTF-8");
    for (int i = 0; rescale_settings[i].field; i++) {
        const char *value = options[SETTINGS + i].value;
        if (value)
            json_object_set_new(request, rescale_settings[i].field, parse_value(value));
    }
    return true;
}

static bool parse_arguments(Call *call, int argc, char **argv) {
    Option status[] = {{"--json", .is_flag = true}, {0}};
    Operands run = {1, 1, "a run's folder is needed"};
    if (!(request_is(call->request, "rescale")
              ? parse_rescale(call->request, argc, argv, &run, &call->error)
              : options_parse(argc, argv, request_is(call->request, "status") ? status : NULL, &run,
                              &call->error)))
        return false;
    call->run = run.items[0];
    call->wants_json = status[0].value != NULL;
    return request_check(call->request, &call->error) && client_check_run(call->run, &call->error);
}

static Reach ask(Call *call, double patience) {
    return client_ask(call->run, call->request, patience, &call->answer, &call->error);
}

// The supervisor bounds this wait, by `startup_timeout` and `max_restarts`.
static Reach ask_when_started(Call *call) {
    Reach reach = ask(call, INFINITY);
    if (reach == REACH_STARTING)
        log_info("waiting for the job to start");
    for (; reach == REACH_STARTING; reach = ask(call, INFINITY))
        clock_sleep(0.1);
    return reach;
}

static bool is_granted(const Call *call, Reach reach) {
    return reach == REACH_ANSWERED && json_is_true(json_object_get(call->answer, "ok"));
}

static int report_failure(const Call *call, Reach reach) {
    const char *refusal = json_string_value(json_object_get(call->answer, "error"));
    if (reach == REACH_ERROR)
        log_info("baton: %s", call->error.message);
    else if (reach == REACH_ANSWERED)
        log_info("baton: %s", refusal ? refusal : "the job has refused");
    else if (reach == REACH_LOST)
        log_info("baton: %s: the job ended or failed before the %s was done", call->run, call->name);
    else
        log_info("baton: %s: no job is running in this folder", call->run);
    return EXIT_FAILED;
}

static long long step_of(const Call *call) {
    return json_integer_value(json_object_get(call->answer, "step"));
}

static void print_and_free(Buffer *text) {
    terminal_print(stdout, buffer_text(text));
    buffer_free(text);
}

static int show_status(Call *call) {
    Reach reach = ask(call, STATUS_SECONDS);
    // A job that has died may look alive for a moment longer.
    for (double end = clock_now() + STATUS_SECONDS; reach == REACH_LOST && clock_now() < end;
         clock_sleep(0.05))
        reach = ask(call, STATUS_SECONDS);
    if (reach == REACH_NOBODY || reach == REACH_STARTING)
        call->answer = run_status_read(call->run);
    else if (!is_granted(call, reach))
        return report_failure(call, reach);
    json_t *status = call->answer;
    int64_t checkpoint = run_newest_checkpoint(call->run);
    json_object_del(status, "ok");
    if (reach != REACH_NOBODY)
        json_object_set_new(status, "state", json_string(reach == REACH_STARTING ? "starting" : "running"));
    json_t *cause = reach == REACH_NOBODY ? failure_log_read_cause(call->run) : NULL;
    if (cause)
        json_object_update_new(status, json_pack("{s:s, s:o}", "state", "failed", "cause", cause));
    json_object_set_new(status, "checkpoint", checkpoint < 0 ? json_null() : json_integer(checkpoint));
    Buffer text = {0};
    if (call->wants_json) {
        json_dumpf(status, stdout, JSON_LINE_FLAGS | JSON_ENSURE_ASCII);
        buffer_append_text(&text, "\n");
    } else {
        status_table(call->run, status, &text);
    }
    print_and_free(&text);
    return EXIT_DONE;
}

static int checkpoint(Call *call) {
    Reach reach = ask_when_started(call);
    if (!is_granted(call, reach))
        return report_failure(call, reach);
    printf("saved step %lld\n", step_of(call));
    return EXIT_DONE;
}

static int stop(Call *call) {
    Reach reach = ask(call, INFINITY);
    if (reach == REACH_NOBODY || reach == REACH_ERROR ||
        (reach == REACH_ANSWERED && !is_granted(call, reach)))
        return report_failure(call, reach);
    // Between two launches, or after a loss, only the supervisor can keep the job from going on.
    if (!client_stop_supervisor(call->run, &call->error) || !client_await_end(call->run, &call->error))
        return report_failure(call, REACH_ERROR);
    int64_t saved = run_newest_checkpoint(call->run);
    if (saved < 0)
        puts("stopped, with no checkpoint");
    else
        printf("stopped, with a checkpoint of step %lld\n", (long long)saved);
    return EXIT_DONE;
}

static void describe_rescale(const Call *call) {
    const json_t *answer = call->answer, *seconds = json_object_get(answer, "seconds");
    Buffer text = {0};
    if (json_object_get(call->request, "dry_run"))
        buffer_format(&text, "the job would %s\n",
                      json_object_get(answer, "would_relaunch") ? "save, and be launched again"
                                                                : "rescale live");
    else if (json_object_get(answer, "ticket"))
        buffer_format(&text, "rescaled after step %lld, by a new launch\n", step_of(call));
    else if (seconds)
        buffer_format(&text, "rescaled after step %lld, live, in %.2f s\n", step_of(call),
                      json_number_value(seconds));
    else
        buffer_format(&text, "rescaled after step %lld; no weights had to move\n", step_of(call));
    status_table_of_placement(json_object_get(answer, "placement"), &text);
    describe_prospects(answer, &text);
    print_and_free(&text);
}

// On other hosts the placement may differ from the one that the old launch foresaw.
static Reach await_relaunch(Call *call, const char *ticket) {
    json_t *outcome = NULL, *status = NULL, *request = request_create("status");
    Reach reach = client_await_relaunch(call->run, ticket, &outcome, &call->error);
    json_object_update(call->answer, outcome);
    Error unknown;
    if (is_granted(call, reach) &&
        client_ask(call->run, request, STATUS_SECONDS, &status, &unknown) == REACH_ANSWERED)
        json_object_set(call->answer, "placement", json_object_get(status, "placement"));
    json_decref(request);
    json_decref(status);
    json_decref(outcome);
    return reach;
}

static int rescale(Call *call) {
    Reach reach = ask_when_started(call);
    const char *ticket = json_string_value(json_object_get(call->answer, "ticket"));
    if (ticket)
        reach = await_relaunch(call, ticket);
    if (!is_granted(call, reach)) {
        report_failure(call, reach);
        return reach == REACH_ANSWERED && !ticket ? EXIT_BAD_INPUT : EXIT_FAILED;
    }
    describe_rescale(call);
    return EXIT_DONE;
}

static int make_call(int argc, char **argv, int (*carry_out)(Call *)) {
    Call call = {argv[1], .request = request_create(argv[1])};
    int status = parse_arguments(&call, argc, argv) ? carry_out(&call) : log_bad_input(&call.error);
    json_decref(call.request);
    json_decref(call.answer);
    return status;
}

int command_status(int argc, char **argv) {
    return make_call(argc, argv, show_status);
}

int command_rescale(int argc, char **argv) {
    return make_call(argc, argv, rescale);
}

int command_checkpoint(int argc, char **argv) {
    return make_call(argc, argv, checkpoint);
}

int command_stop(int argc, char **argv) {
    return make_call(argc, argv, stop);
}
