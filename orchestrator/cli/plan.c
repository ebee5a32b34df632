// `baton plan`: the placement that a job would run in, with its time, memory and price.
#include "orchestrator/cli/commands.h"

#include "base/json_values.h"
#include "base/log.h"
#include "base/terminal.h"
#include "model/files/folder.h"
#include "orchestrator/planner/plan_report.h"
#include "orchestrator/planner/premises.h"
#include "orchestrator/planner/remedies.h"
#include "orchestrator/planner/wording.h"
#include "orchestrator/spec/hosts.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/schema.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/store/run_model.h"
#include "orchestrator/worker/environments.h"
#include "orchestrator/worker/storage.h"
#include "reshard/checkpoint/store.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const char *job, *cluster;
    VECTOR(char *) overrides;
    bool wants_json, recalibrates;
    double prompt_tokens, completion_tokens, env_seconds; // 0 where not given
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
    } figures[] = {{"--prompt-tokens", &arguments->prompt_tokens, 1},
                   {"--completion-tokens", &arguments->completion_tokens, 1},
                   {"--env-seconds", &arguments->env_seconds, 0}};
    const char *value = take_value("--cluster", argv, at);
    if (value)
        return *(arguments->cluster = value) || error_set(error, "--cluster needs a file");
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
            arguments->recalibrates = true;
        else if (argv[at][0] != '-' && !arguments->job)
            arguments->job = argv[at];
        else if (argv[at][0] != '-')
            PUSH(&arguments->overrides, argv[at]);
        else if (!take_option(arguments, argv, &at, error))
            return false;
    }
    if (arguments->recalibrates && arguments->cluster)
        return error_set(error, "--calibrate measures this host's device, so it cannot go with --cluster");
    return arguments->job || error_set(error, "a job file is needed: see `baton plan --help`");
}

static void add_advice(const Study *study, const Premises *premises, json_t *notes) {
    const Job *job = &study->job;
    if (premises->mean_length == 0 && !job->rollout.ignore_eos)
        json_array_append_new(notes, json_string("every completion is taken to reach rollout.max_new_tokens; "
                                                 "--completion-tokens gives their mean."));
    double step;
    int32_t max_tp = remedies_better_max_tp(study, premises, &step);
    if (max_tp)
        json_array_append_new(notes,
                              json_sprintf("with max_tp=%d a step would take %s. That changes the rounding, "
                                           "so the planner does not do it unasked.",
                                           max_tp, phrase_seconds(step).text));
}

static int print_plan(const Study *study, const Premises *premises, json_t *notes, bool as_json) {
    Buffer text = {0};
    if (!study_fits(study)) {
        remedies_describe(study, premises, &text);
        log_info("baton: %s", buffer_text(&text));
        buffer_free(&text);
        return EXIT_BAD_INPUT;
    }
    add_advice(study, premises, notes);
    PlanReport report = {study, notes};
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

static bool check_hosts(const Job *job, Error *error) {
    HostList hosts = {0};
    bool ok =
        hosts_of_job(&hosts, job, error) &&
        hosts_check_room(&hosts, job->max_workers != JOB_AUTO ? job->max_workers : placement_least_ranks(job),
                         error);
    free(hosts.items);
    return ok;
}

static bool check_folder(const Job *job, Error *error) {
    RunFolder folder;
    bool ok = run_folder_claim(&folder, job, error);
    run_folder_close(&folder);
    return ok;
}

// It forks, so it comes before anything that has threads. Other hosts may have what this one lacks.
static bool load_environments(Job *job, bool is_elsewhere, json_t *notes, Error *error) {
    EnvSpec spec = environments_spec(job);
    EnvPool *pool = env_pool_create(&spec);
    bool ok = env_pool_start(pool, (PoolSize){1, 1, 1}, (PoolListener){0}, &job->env.catalog, error);
    env_pool_free(pool);
    if (!ok && is_elsewhere)
        json_array_append_new(notes,
                              json_sprintf("on this host the job would be refused: %s.", error->message));
    return ok || is_elsewhere;
}

// Whether each model is a folder with weights, in any format, so that checking them costs no download.
static bool has_weights(const Job *job) {
    const char *folders[] = {job->weights == JOB_WEIGHTS_RANDOM ? NULL : job->model.name,
                             job->critic.model.name, job->teacher.model.name, job->reward_model.model.name};
    bool all = true;
    for (size_t i = 0; i < LENGTH(folders); i++)
        all &= !folders[i] || folder_holds_weights(folders[i]) ||
               folder_holds(folders[i], "pytorch_model.bin") ||
               folder_holds(folders[i], "pytorch_model.bin.index.json");
    return all;
}

static bool open_models(Assets *assets, const Job *job, Error *error) {
    bool only_configs = !has_weights(job);
    return assets_open(assets, job->model, only_configs || job->weights == JOB_WEIGHTS_RANDOM, job->alphabet,
                       error) &&
           assets_open_roles(assets, job, only_configs, error) &&
           (job->export.dtype == JOB_EXPORT_NONE || storage_check_export(job, assets, error));
}

// A run also compares its models' files, which takes too long for a plan.
static bool check_saved_data(const Job *job, const Prompts *train, Error *error) {
    char *store = run_folder_checkpoints(job->output);
    StoredCheckpointList checkpoints;
    Manifest newest = {0};
    checkpoint_store_list(&checkpoints, store, error);
    json_t *now = json_pack("{s:o}", "data.train", json_hash(train->hash));
    bool ok = train->sets.count == 0 || checkpoints.count == 0 ||
              checkpoint_store_read(&newest, checkpoints.items, error) != MANIFEST_WHOLE ||
              run_inputs_check(now, newest.inputs, error) ||
              error_set(error, "%s: %s, so the run cannot go on; give the job another `output`",
                        checkpoints.items->folder, error->message);
    json_decref(now);
    manifest_free(&newest);
    checkpoint_store_list_free(&checkpoints);
    free(store);
    return ok;
}

// The checks come in the order of a run's.
static int plan_job(Job *job, const Arguments *arguments) {
    const double others_within = 2;
    bool is_elsewhere = arguments->cluster != NULL;
    Assets assets = {0};
    Premises premises = {&assets, .mean_length = arguments->completion_tokens,
                         .env_seconds = arguments->env_seconds};
    Study study = {0};
    json_t *notes = json_array();
    Error error;
    bool ok =
        check_hosts(job, &error) && check_folder(job, &error) &&
        load_environments(job, is_elsewhere, notes, &error) && open_models(&assets, job, &error) &&
        premises_find_devices(&premises, job, arguments->cluster, arguments->recalibrates, notes, &error) &&
        premises_find_prompts(&premises, job, (int32_t)arguments->prompt_tokens, is_elsewhere, notes,
                              &error) &&
        study_make(&study, job, &premises, premises_ranks(&premises, job), others_within, &error) &&
        check_saved_data(job, &premises.train, &error);
    int status = ok ? print_plan(&study, &premises, notes, arguments->wants_json) : log_bad_input(&error);
    json_decref(notes);
    study_free(&study);
    premises_free(&premises);
    assets_close(&assets);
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
    int status = loaded ? plan_job(&job, &arguments) : log_bad_input(&error);
    if (loaded)
        job_free(&job);
    free((void *)arguments.overrides.items);
    return status;
}
