#include "orchestrator/spec/job_file.h"

#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/spec/contradictions.h"
#include "orchestrator/spec/hosts.h"
#include "orchestrator/spec/lora.h"
#include "orchestrator/spec/node_read.h"
#include "orchestrator/spec/overrides.h"
#include "orchestrator/spec/pools.h"
#include "orchestrator/spec/presets.h"
#include "orchestrator/spec/removed.h"
#include "orchestrator/spec/schema.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/spec/settings_read.h"
#include "orchestrator/spec/step_size.h"

#include <string.h>

enum { TASK_EVAL_PROMPTS = 64, MAX_SETS = 512, MAX_REWARDS = 256, MAX_REWARD_NAME = 64 };

typedef struct {
    const char *path;
    Node *root;
    Error *error;
} Source;

// Where `key` was given; the file as a whole if it was not.
static const char *place_of(const Source *source, const char *key) {
    const Node *node = node_find(source->root, key);
    return node ? node->place : source->path;
}

#define refuse(source, key, ...)                                                                             \
    (error_format((source)->error, __VA_ARGS__), error_wrap((source)->error, "%s", place_of(source, key)))

// Turns the single value x into {key: x}.
static void expand(Node *node, const char *key) {
    if (!node || node->kind != NODE_SCALAR || node_is_null(node))
        return;
    Node *map = node_create(NODE_MAP, node);
    node_set(map, key, node_scalar(node->text, node));
    node_replace(node, map);
}

static void expand_short_forms(Node *root) {
    expand(node_find(root, "task"), "name");
    const Node *lists[] = {node_find(root, "data.train"), node_find(root, "data.eval")};
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (size_t j = 0; lists[i] && lists[i]->kind == NODE_LIST && j < lists[i]->children.count; j++)
            expand(lists[i]->children.items[j], "path");
    const Node *rewards = node_find(root, "env.rewards");
    for (size_t i = 0; rewards && rewards->kind == NODE_LIST && i < rewards->children.count; i++)
        expand(rewards->children.items[i], "type");
    const Node *tools = node_find(root, "env.tools");
    for (size_t i = 0; tools && tools->kind == NODE_LIST && i < tools->children.count; i++)
        expand(tools->children.items[i], "type");
}

static char *default_output(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    return string_format("runs/%.*s", (int)(dot && dot != name ? (size_t)(dot - name) : strlen(name)), name);
}

// It goes in as an override would, and so becomes a path from the current folder.
static void add_default_output(const Source *source) {
    if (node_find(source->root, "output"))
        return;
    char *output = default_output(source->path);
    Node *value = node_scalar(output, source->root);
    value->in_file = false;
    free(output);
    node_set(source->root, "output", value);
}

static bool settle_model(Job *job, const Source *source) {
    if (!job->model.name && !job->model.config)
        return refuse(source, "model", "model is required: a hub name, a folder or a mapping");
    if (job->model.config && job->weights == JOB_WEIGHTS_PRETRAINED && node_find(source->root, "weights"))
        return refuse(source, "weights", "a model that is given as a mapping has no pretrained weights");
    if (job->model.config)
        job->weights = JOB_WEIGHTS_RANDOM;
    return !job->alphabet || *job->alphabet || refuse(source, "alphabet", "alphabet may not be empty");
}

static bool check_sets(const Job *job, const Source *source) {
    const SetList *train = &job->data.train, *eval = &job->data.eval;
    if (train->count > MAX_SETS || eval->count > MAX_SETS)
        return refuse(source, "data", "data.train and data.eval may each have %d sets", MAX_SETS);
    for (int32_t i = 0; i < train->count + eval->count; i++) {
        bool trains = i < train->count;
        const JobSet *set = trains ? &train->items[i] : &eval->items[i - train->count];
        if (!trains && set->weight > 0)
            return refuse(source, "data.eval",
                          "an evaluation takes each row once, so its sets have no weight");
        if (set->completion_key && !job->data.completion_key)
            return refuse(source, trains ? "data.train" : "data.eval",
                          "only sft trains on a set's completion_key");
    }
    return true;
}

static bool settle_prompts(Job *job, const Source *source) {
    if (!check_sets(job, source))
        return false;
    if (node_find(source->root, "task.length") && !node_find(source->root, "task.name"))
        return refuse(source, "task.length", "the task needs a name");
    if (job->task.kind == TASK_NONE)
        return job->data.train.count ||
               refuse(source, "data", "data.train is required, unless the job has a task");
    if (!task_check(&job->task, source->error))
        return error_wrap(source->error, "%s", place_of(source, "task.length"));
    const char *data = job->data.train.count ? "data.train" : "data.eval";
    if (job->data.train.count || job->data.eval.count)
        return refuse(source, data, "%s cannot go with a task, which makes its own prompts", data);
    if (job->eval.prompts == JOB_AUTO)
        job->eval.prompts = TASK_EVAL_PROMPTS;
    return true;
}

static bool check_bounds(const Job *job, const Source *source) {
    if (job->max_workers != JOB_AUTO && job->workers > job->max_workers)
        return refuse(source, "workers", "workers (%d) exceeds max_workers (%d)", job->workers,
                      job->max_workers);
    if (job->trainer.updates > job->rollout.prompts)
        return refuse(source, "trainer.updates", "trainer.updates (%d) exceeds rollout.prompts (%d)",
                      job->trainer.updates, job->rollout.prompts);
    if (job->trainer.min_lr > job->trainer.lr)
        return refuse(source, "trainer.min_lr", "trainer.min_lr (%g) exceeds trainer.lr (%g)",
                      job->trainer.min_lr, job->trainer.lr);
    return true;
}

static bool check_hosts(const Job *job, const Source *source) {
    HostList hosts = {0};
    bool ok = hosts_of_job(&hosts, job, source->error);
    free(hosts.items);
    return ok || error_wrap(source->error, "%s", place_of(source, "hosts"));
}

static bool check_algorithm(const Job *job, const Source *source) {
    Contradiction found = step_size_excess(job, job->task.kind == TASK_NONE ? 0 : job->eval.prompts, 0);
    if (!found.key)
        found = find_contradiction(job);
    if (!found.key)
        found = lora_contradiction(job);
    return !found.key || refuse(source, found.key, "%s", found.reason);
}

static bool check_pools(const Job *job, const Source *source) {
    return pools_check(job, source->error) || error_wrap(source->error, "%s", place_of(source, "placement"));
}

static int count_named(const RewardList *rewards, const char *name) {
    int count = 0;
    for (int32_t i = 0; i < rewards->count; i++)
        count += rewards->items[i].name && strcmp(rewards->items[i].name, name) == 0;
    return count;
}

static char *unused_name(const RewardList *rewards, const char *type) {
    char *name = string_clone(type);
    for (int number = 2; count_named(rewards, name) > 0; number++) {
        free(name);
        name = string_format("%s_%d", type, number);
    }
    return name;
}

// The name becomes part of a metric's, beside reward/mean and its like.
static bool check_reward_name(const RewardList *rewards, const char *name, Error *error) {
    static const char *const reserved[] = {"mean", "std", "min", "max"};
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (length == 0 || length > MAX_REWARD_NAME || name[length])
        return error_set(error, "a reward's name must be 1 to %d letters, digits, _ or -", MAX_REWARD_NAME);
    for (size_t i = 0; i < LENGTH(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return error_set(error, "the name \"%s\" belongs to a metric of the total reward", name);
    return count_named(rewards, name) == 1 || error_set(error, "two rewards are named \"%s\"", name);
}

static bool check_reward(const Job *job, const RewardSpec *spec, const Node *node, Error *error) {
    const Node *pattern = node_find(node, "pattern");
    if (!check_reward_name(&job->env.rewards, spec->name, error))
        return error_wrap(error, "%s", node->place);
    if (!reward_is_builtin(spec))
        return true;
    if (spec->type == REWARD_LENGTH && spec->buffer_tokens > job->rollout.max_new_tokens)
        return error_set(error, "%s: buffer_tokens (%d) exceeds rollout.max_new_tokens (%d)", node->place,
                         spec->buffer_tokens, job->rollout.max_new_tokens);
    return reward_check(spec, &job->task, error) ||
           error_wrap(error, "%s", (pattern ? pattern : node)->place);
}

static bool has_environments(const Job *job) {
    for (int32_t i = 0; i < job->env.tools.count; i++)
        if (job->env.tools.items[i].type == TOOL_ENVIRONMENT)
            return true;
    return false;
}

// As in TRL, an environment's get_reward counts without being asked for. A job lists it to name or weigh it.
static void add_environment_reward(Job *job) {
    RewardList *rewards = &job->env.rewards;
    bool is_listed = false;
    for (int32_t i = 0; i < rewards->count; i++)
        is_listed |= rewards->items[i].type == REWARD_ENVIRONMENT;
    if (is_listed || !has_environments(job))
        return;
    RewardSpec own = {.type = REWARD_ENVIRONMENT, .name = unused_name(rewards, "environment"), .weight = 1};
    rewards->items = memory_resize(rewards->items, (size_t)rewards->count + 1, sizeof own);
    rewards->items[rewards->count++] = own;
}

static bool settle_rewards(Job *job, const Source *source) {
    RewardList *rewards = &job->env.rewards;
    if (rewards->count == 0) {
        if (job->task.kind == TASK_NONE)
            return !job_needs_env_rewards(job) || has_environments(job) ||
                   refuse(source, "env", "env.rewards is required, unless the job has a task");
        RewardSpec own_score = {.type = REWARD_TASK, .name = string_clone("task"), .weight = 1};
        free(rewards->items);
        *rewards = (RewardList){CLONE(RewardSpec, &own_score, 1), 1};
        return true;
    }
    if (rewards->count > MAX_REWARDS)
        return refuse(source, "env.rewards", "a job has at most %d rewards", MAX_REWARDS);
    const Node *list = node_find(source->root, "env.rewards");
    for (int32_t i = 0; i < rewards->count; i++) {
        RewardSpec *spec = &rewards->items[i];
        if (!spec->name)
            spec->name = unused_name(rewards, reward_type_names[spec->type]);
        if (!check_reward(job, spec, list->children.items[i], source->error))
            return false;
    }
    return true;
}

// A program that runs out of time must end as a wrong answer, before its worker is taken for hung.
static bool settle_sandbox(Job *job, const Source *source) {
    bool used = false;
    job->env.sandbox.python = job->python;
    for (int32_t i = 0; i < job->env.rewards.count; i++) {
        job->env.rewards.items[i].sandbox = job->env.sandbox;
        used |= job->env.rewards.items[i].type == REWARD_CODE;
    }
    for (int32_t i = 0; i < job->env.tools.count; i++) {
        job->env.tools.items[i].sandbox = job->env.sandbox;
        used |= job->env.tools.items[i].type == TOOL_CODE;
    }
    return !used || sandbox_wall_seconds(&job->env.sandbox) < job->env.timeout ||
           refuse(source, "env", "env.timeout (%g) must exceed twice env.sandbox.cpu_seconds (%d)",
                  job->env.timeout, job->env.sandbox.cpu_seconds);
}

static bool apply_override(Node *root, const char *argument, Error *error) {
    char *place =
        override_may_hold_secret(argument)
            ? string_format("argument \"%.*s=...\"", (int)SMALLER(strcspn(argument, "=:"), 200), argument)
            : string_format("argument \"%.200s\"", argument);
    bool ok = node_override(root, argument, place, error);
    free(place);
    return ok;
}

static bool apply_overrides(Job *job, const Source *source, char *const *overrides, int count) {
    Node *root = source->root;
    if (node_is_null(root))
        node_replace(root, node_create(NODE_MAP, root));
    if (root->kind != NODE_MAP)
        return error_set(source->error, "%s: a job must be a mapping of keys to values", root->place);
    expand_short_forms(root);
    for (int i = 0; i < count; i++) {
        if (!apply_override(root, overrides[i], source->error))
            return false;
        expand_short_forms(root);
    }
    job->upgrade_steps = removed_keys_migrate(root);
    add_default_output(source);
    presets_apply(root);
    return true;
}

static bool load(Job *job, const char *path, char *const *overrides, int count, Error *error) {
    *job = (Job){0};
    Source source = {path, node_read_file(path, error), error};
    char *folder = path_parent(path);
    bool ok = source.root && apply_overrides(job, &source, overrides, count) &&
              settings_read(&job_settings, job, source.root, folder, error) && settle_model(job, &source) &&
              settle_prompts(job, &source) && settle_rewards(job, &source) && settle_sandbox(job, &source) &&
              check_bounds(job, &source) && check_hosts(job, &source) && check_algorithm(job, &source) &&
              check_pools(job, &source);
    if (ok)
        add_environment_reward(job);
    free(folder);
    node_free(source.root);
    if (!ok)
        job_free(job);
    return ok;
}

bool job_load(Job *job, const char *path, char *const *overrides, int count, Error *error) {
    if (!load(job, path, overrides, count, error))
        return false;
    if (job_check_secrets(job, error))
        return true;
    job_free(job);
    return error_wrap(error, "%s", path);
}

bool job_load_stored(Job *job, const char *path, Error *error) {
    return load(job, path, NULL, 0, error);
}

void job_free(Job *job) {
    settings_free(&job_settings, job);
    free(job->upgrade_steps);
    *job = (Job){0};
}

void job_write(const Job *job, Buffer *out) {
    json_t *settings = job_public_settings(job);
    schema_write(settings, out);
    json_decref(settings);
}
