#include "orchestrator/rank/preflight.h"

#include "base/json_values.h"
#include "base/log.h"
#include "model/files/folder.h"
#include "orchestrator/episodes/turns.h"
#include "orchestrator/rank/agreement.h"
#include "orchestrator/spec/hosts.h"
#include "orchestrator/store/model_records.h"
#include "orchestrator/store/run_model.h"
#include "orchestrator/worker/storage.h"
#include "reshard/checkpoint/store.h"

static bool leads(const Preflight *self) {
    return !self->world || self->world->rank == 0;
}

static int32_t count_ranks(const Preflight *self) {
    return self->world ? self->world->size : assumptions_ranks(self->plan, self->job);
}

// Gives every rank the value of rank 0.
static void broadcast(const Preflight *self, void *value, size_t bytes) {
    if (self->world)
        world_broadcast(self->world, value, bytes, 0);
}

static bool check_hosts(const Preflight *self, Error *error) {
    const Job *job = self->job;
    HostList hosts = {0};
    bool ok =
        hosts_of_job(&hosts, job, error) &&
        hosts_check_room(&hosts, job->max_workers != JOB_AUTO ? job->max_workers : placement_least_ranks(job),
                         error);
    free(hosts.items);
    return ok;
}

static bool agree_on_job(const Preflight *self, Error *error) {
    return agreement_on_job(self->world, self->job, error);
}

static bool claim_folder(const Preflight *self, Error *error) {
    return !leads(self) || run_folder_claim(self->folder, self->job, error);
}

static bool hold_folder(const Preflight *self, Error *error) {
    return run_folder_share(self->folder, self->world, self->job, error);
}

// A run may start while its plan is still being made.
static bool release_folder(const Preflight *self, Error *error) {
    (void)error;
    run_folder_close(self->folder);
    *self->folder = (RunFolder){0};
    return true;
}

// For a plan it forks, so it comes before anything that has threads. Other hosts may have what this one
// lacks.
static bool load_environments(const Preflight *self, Error *error) {
    Catalog *catalog = &self->job->env.catalog;
    if (self->world)
        return environments_load(self->environments, self->world, catalog, error);
    EnvSpec spec = environments_spec(self->job);
    EnvPool *pool = env_pool_create(&spec);
    bool ok = env_pool_start(pool, (PoolSize){1, 1, 1}, (PoolListener){0}, catalog, error);
    env_pool_free(pool);
    if (!ok && self->plan->cluster_file)
        json_array_append_new(self->plan->notes,
                              json_sprintf("on this host the job would be refused: %s.", error->message));
    return ok || self->plan->cluster_file;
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

static bool open_models(const Preflight *self, Error *error) {
    const Job *job = self->job;
    if (self->world)
        return model_records_open(self->world, self->assets, job, error);
    bool only_configs = !has_weights(job);
    return assets_open(self->assets, job->model, only_configs || job->weights == JOB_WEIGHTS_RANDOM,
                       job->alphabet, error) &&
           assets_open_roles(self->assets, job, only_configs, error);
}

static bool check_export(const Preflight *self, Error *error) {
    return self->job->export.dtype == JOB_EXPORT_NONE || storage_check_export(self->job, self->assets, error);
}

static bool fix_template_time(const Preflight *self, Error *error) {
    (void)error;
    if (self->assets->chat && !getenv("SOURCE_DATE_EPOCH"))
        chat_template_set_time(self->assets->chat, ASSETS_TEMPLATE_TIME);
    return true;
}

static bool agree_on_files(const Preflight *self, Error *error) {
    return agreement_on_files(self->world, self->job, self->assets, error);
}

static bool assume_devices(const Preflight *self, Error *error) {
    return assumptions_find_devices(self->plan, self->job, error);
}

static bool place_roles(const Preflight *self, Error *error) {
    DeviceKind kind = self->plan ? self->plan->device : DEVICE_CPU;
    if (self->world && leads(self))
        kind = job_device_kind(self->job->device);
    broadcast(self, &kind, sizeof kind);
    return placement_make(self->placement, self->job, assets_configs(self->assets), kind, count_ranks(self),
                          error);
}

static bool check_devices(const Preflight *self, Error *error) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &self->placement->pools[role];
        if (pool->count > 0 && !assets_check_device(self->assets, role, pool->device, error))
            return false;
    }
    return true;
}

// A plan that has no tokenizer still checks the rows.
static bool read_prompts(const Preflight *self, Error *error) {
    PromptReading reading = self->plan ? assumptions_choose_reading(self->plan, self->job) : READ_TOKENS;
    const Assets *assets = reading == READ_TOKENS ? self->assets : NULL;
    return !leads(self) || reading == READ_NOTHING ||
           ((!assets || turns_check(self->job, assets, error)) &&
            prompts_open(self->train, self->job, assets, PROMPTS_TRAIN, error) &&
            prompts_open(self->eval, self->job, assets, PROMPTS_EVAL, error));
}

static bool assume_prompts(const Preflight *self, Error *error) {
    (void)error;
    assumptions_settle_prompts(self->plan, self->job, self->train, self->eval);
    return true;
}

static bool make_sizes(const Preflight *self, Error *error) {
    DeviceKind trainer = self->placement->pools[ROLE_TRAINER].device;
    bool ok = !leads(self) ||
              job_sizes_make(self->sizes, self->train, self->eval, trainer, count_ranks(self), error);
    broadcast(self, self->sizes, sizeof *self->sizes);
    return ok;
}

static bool check_saved_data(const Preflight *self, Error *error) {
    const Job *job = self->job;
    const Prompts *train = self->train;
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

typedef enum { RUN_AND_PLAN, ONLY_RUN, ONLY_PLAN } Scope;

static const struct {
    bool (*pass)(const Preflight *, Error *);
    Scope scope;
} stages[] = {
    {check_hosts, ONLY_PLAN}, // a run's launcher has done it
    {agree_on_job, ONLY_RUN},
    {claim_folder},
    {hold_folder, ONLY_RUN},
    {release_folder, ONLY_PLAN},
    {load_environments},
    {open_models},
    {check_export},
    {fix_template_time},
    {agree_on_files, ONLY_RUN},
    {assume_devices, ONLY_PLAN},
    {place_roles},
    {check_devices},
    {read_prompts},
    {assume_prompts, ONLY_PLAN},
    {make_sizes},
    {check_saved_data,
     ONLY_PLAN}, // a run does it as it loads, with its models' files, which are slow to hash
};

// Every rank ends a stage before any begins the next.
bool preflight_check(const Preflight *preflight, Error *error) {
    for (size_t i = 0; i < LENGTH(stages); i++) {
        if (stages[i].scope == (preflight->world ? ONLY_PLAN : ONLY_RUN))
            continue;
        bool ok = stages[i].pass(preflight, error);
        if (!(preflight->world ? world_agree(preflight->world, ok, error) : ok))
            return false;
    }
    return true;
}
