// `baton plan`: the placement that a job would run in, with its time, memory and price.
#include "orchestrator/cli/commands.h"

#include "base/json_values.h"
#include "base/log.h"
#include "base/terminal.h"
#include "orchestrator/planner/plan_report.h"
#include "orchestrator/planner/remedies.h"
#include "orchestrator/planner/wording.h"
#include "orchestrator/rank/preflight.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/schema.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const char *job;
    VECTOR(char *) overrides;
    bool wants_json;
    Assumptions assumptions;
} Arguments;

// The value follows the option, or an equals sign. NULL if argv[*at] is not this option.
static const char *take_value(const char *option, char **argv, int *at) {
    size_t length = strlen(option);
    if (strncmp(argv[*at], option, length) != 0 || (argv[*at][length] && argv[*at][length] != '='))
        return NULL;
    if (argv[*at][length])
        return argv[*at] + length + 1;
    return argv[*at + 1] ? argv[++*at] : "";
}

static bool take_option(Arguments *arguments, char **argv, int *at, Error *error) {
    const double most = 1 << 24;
    const struct {
        const char *option;
        double *number, least;
    } figures[] = {{"--prompt-tokens", &arguments->assumptions.prompt_tokens, 1},
                   {"--completion-tokens", &arguments->assumptions.mean_length, 1},
                   {"--env-seconds", &arguments->assumptions.env_seconds, 0}};
    const char *value = take_value("--cluster", argv, at);
    if (value)
        return *(arguments->assumptions.cluster_file = value) || error_set(error, "--cluster needs a file");
    for (size_t i = 0; i < LENGTH(figures); i++) {
        double *number = figures[i].number;
        if ((value = take_value(figures[i].option, argv, at)))
            return (schema_real(value, number) && *number >= figures[i].least && *number <= most) ||
                   error_set(error, "%s must be a number from %.0f to %.0f, not \"%s\"", figures[i].option,
                             figures[i].least, most, value);
    }
    return error_set(error, "unexpected argument \"%s\": see `baton plan --help`", argv[*at]);
}

static bool parse_arguments(Arguments *arguments, int argc, char **argv, Error *error) {
    for (int at = 2; at < argc; at++) {
        if (strcmp(argv[at], "--json") == 0)
            arguments->wants_json = true;
        else if (strcmp(argv[at], "--calibrate") == 0)
            arguments->assumptions.recalibrates = true;
        else if (argv[at][0] != '-' && !arguments->job)
            arguments->job = argv[at];
        else if (argv[at][0] != '-')
            PUSH(&arguments->overrides, argv[at]);
        else if (!take_option(arguments, argv, &at, error))
            return false;
    }
    if (arguments->assumptions.recalibrates && arguments->assumptions.cluster_file)
        return error_set(error, "--calibrate measures this host's device, so it cannot go with --cluster");
    return arguments->job || error_set(error, "a job file is needed: see `baton plan --help`");
}

static void add_advice(const JobPlan *plan, const Assumptions *assumptions) {
    const Job *job = &plan->job;
    if (assumptions->mean_length == 0 && !job->rollout.ignore_eos)
        json_array_append_new(assumptions->notes,
                              json_string("every completion is taken to reach rollout.max_new_tokens; "
                                          "--completion-tokens gives their mean."));
    double step;
    int32_t max_tp = remedies_better_max_tp(plan, assumptions, &step);
    if (max_tp)
        json_array_append_new(assumptions->notes,
                              json_sprintf("with max_tp=%d a step would take %s. That changes the rounding, "
                                           "so the planner does not do it unasked.",
                                           max_tp, phrase_seconds(step).text));
}

static int print_plan(const JobPlan *plan, const Assumptions *assumptions, bool as_json) {
    Buffer text = {0};
    if (!job_plan_fits(plan)) {
        remedies_describe(plan, assumptions, &text);
        log_info("baton: %s", buffer_text(&text));
        buffer_free(&text);
        return EXIT_BAD_INPUT;
    }
    add_advice(plan, assumptions);
    PlanReport report = {plan, assumptions->notes};
    if (as_json) {
        json_t *json = plan_report_json(report);
        json_dumpf(json, stdout, JSON_LINE_FLAGS | JSON_ENSURE_ASCII);
        json_decref(json);
    } else {
        plan_report_text(report, &text);
    }
    terminal_print(stdout, as_json ? "\n" : buffer_text(&text));
    buffer_free(&text);
    return EXIT_DONE;
}

static int plan_job(Job *job, Assumptions assumptions, bool as_json) {
    const double others_within = 2;
    RunFolder folder = {0};
    Assets assets = {0};
    Placement placement = {0};
    Prompts train = {0}, eval = {0};
    Preflight preflight = {job,    &folder, &assets,       &placement,
                           &train, &eval,   &(Outline){0}, .plan = &assumptions};
    assumptions.assets = &assets;
    assumptions.notes = json_array();
    JobPlan plan = {0};
    Error error;
    bool ok =
        preflight_check(&preflight, &error) &&
        job_plan_make(&plan, job, &assumptions, assumptions_ranks(&assumptions, job), others_within, &error);
    int status = ok ? print_plan(&plan, &assumptions, as_json) : log_bad_input(&error);
    job_plan_free(&plan);
    assumptions_free(&assumptions);
    prompts_close(&eval);
    prompts_close(&train);
    placement_free(&placement);
    assets_close(&assets);
    run_folder_close(&folder);
    catalog_free(&job->env.catalog);
    return status;
}

int command_plan(int argc, char **argv) {
    Arguments arguments = {0};
    Job job;
    Error error;
    bool loaded =
        parse_arguments(&arguments, argc, argv, &error) &&
        job_load(&job, arguments.job, arguments.overrides.items, (int)arguments.overrides.count, &error);
    if (loaded && job.upgrade_steps)
        log_warning("%s", job.upgrade_steps);
    int status = loaded ? plan_job(&job, arguments.assumptions, arguments.wants_json) : log_bad_input(&error);
    if (loaded)
        job_free(&job);
    free((void *)arguments.overrides.items);
    return status;
}
