// `baton plan`: the placement that a job would run in, with its time, memory and price.
#include "orchestrator/cli/commands.h"

#include "base/json_values.h"
#include "base/log.h"
#include "base/terminal.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/planner/plan_report.h"
#include "orchestrator/planner/remedies.h"
#include "orchestrator/rank/preflight.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/schema.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    Operands job; // its file, and then its overrides
    bool wants_json;
    Assumptions assumptions;
} Arguments;

static bool read_figure(const Option *option, double least, double *number, Error *error) {
    const double most = 1 << 24;
    return !option->value || (schema_real(option->value, number) && *number >= least && *number <= most) ||
           error_set(error, "%s must be a number from %.0f to %.0f, not \"%s\"", option->name, least, most,
                     option->value);
}

static bool parse_arguments(Arguments *arguments, int argc, char **argv, Error *error) {
    enum { JSON, CALIBRATE, CLUSTER, PROMPT, COMPLETION, SECONDS };
    Option options[] = {{"--json", .is_flag = true},
                        {"--calibrate", .is_flag = true},
                        {"--cluster"},
                        {"--prompt-tokens"},
                        {"--completion-tokens"},
                        {"--env-seconds"},
                        {0}};
    arguments->job = (Operands){1, argc, "a job file is needed"};
    if (!options_parse(argc, argv, options, &arguments->job, error))
        return false;
    Assumptions *assumed = &arguments->assumptions;
    arguments->wants_json = options[JSON].value != NULL;
    assumed->recalibrates = options[CALIBRATE].value != NULL;
    assumed->cluster_file = options[CLUSTER].value;
    if (assumed->recalibrates && assumed->cluster_file)
        return error_set(error, "--calibrate measures this host's device, so it cannot go with --cluster");
    return read_figure(&options[PROMPT], 1, &assumed->prompt_tokens, error) &&
           read_figure(&options[COMPLETION], 1, &assumed->mean_length, error) &&
           read_figure(&options[SECONDS], 0, &assumed->env_seconds, error);
}

static void add_advice(const JobPlan *plan, const Assumptions *assumptions) {
    const Job *job = &plan->job;
    if (assumptions->mean_length == 0 && !job->rollout.ignore_eos)
        json_array_append_new(assumptions->notes,
                              json_string("every completion is taken to reach rollout.max_new_tokens; "
                                          "--completion-tokens gives their mean."));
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
    Preflight preflight = {job,    &folder, &assets,        &placement,
                           &train, &eval,   &(JobSizes){0}, .plan = &assumptions};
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
        job_load(&job, arguments.job.items[0], arguments.job.items + 1, arguments.job.count - 1, &error);
    if (loaded && job.upgrade_steps)
        log_warning("%s", job.upgrade_steps);
    int status = loaded ? plan_job(&job, arguments.assumptions, arguments.wants_json) : log_bad_input(&error);
    if (loaded)
        job_free(&job);
    return status;
}
