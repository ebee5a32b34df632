#include "orchestrator/store/model_records.h"

#include "base/log.h"
#include "model/files/folder.h"
#include "model/files/hub.h"
#include "orchestrator/store/run_folder.h"
#include "reshard/checkpoint/store.h"

#include <stdio.h>
#include <string.h>

// Here and below, the trainer stands for the job's own model.
typedef struct {
    char of[ROLE_COUNT][HUB_COMMIT_DIGITS + 1]; // empty where there is none
    bool has_checkpoint;
} Commits;

typedef struct {
    char text[32];
} Key;

static Key key_of(Role role) {
    Key key = {"model"};
    if (role != ROLE_TRAINER)
        snprintf(key.text, sizeof key.text, "%s.model", role_names[role]);
    return key;
}

// NULL where the role has no model of its own.
static ModelSource *source_of(Assets *assets, Role role) {
    return role == ROLE_TRAINER    ? &assets->source
           : assets->of_role[role] ? &assets->of_role[role]->source
                                   : NULL;
}

static const char *name_of(const Job *job, Role role) {
    return job_role_model(job, role) ? job_role_model(job, role)->name : NULL;
}

static const char *commit_of(const ModelSource *source) {
    return source && source->pinned_name ? strchr(source->pinned_name, '@') + 1 : NULL;
}

static json_t *record_of(const ModelSource *source) {
    json_t *files = json_object();
    for (size_t i = 0; i < source->files.count; i++) {
        const HashedFile *file = &source->files.items[i];
        REQUIRE(file->has_hash || file->descriptor < 0);
        json_object_set_new(files, basename(file->path),
                            file->has_hash ? json_hash(file->hash) : json_null());
    }
    return json_pack("{s:o*, s:s*, s:o}", "name", json_string(source->name), "commit", commit_of(source),
                     "files", files);
}

json_t *model_records(const Assets *assets) {
    json_t *records = json_object();
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const ModelSource *source = source_of((Assets *)assets, role);
        if (source && source->name)
            json_object_set_new(records, key_of(role).text, record_of(source));
    }
    return records;
}

// A run may begin offline, on a cache with part of a commit. Whatever fetches the rest must not end that run.
static bool check_files(const char *key, const json_t *record, const json_t *saved, Error *error) {
    bool is_same_commit = json_equal(json_object_get(record, "commit"), json_object_get(saved, "commit"));
    const char *name;
    json_t *before;
    json_object_foreach(json_object_get(saved, "files"), name, before) {
        const json_t *after = json_object_get(json_object_get(record, "files"), name);
        if (json_equal(before, after ? after : json_null()))
            continue;
        if (!is_same_commit || json_is_string(before))
            return error_set(error, "the contents of `%s` have changed since it was saved: its %s %s", key,
                             name,
                             !json_is_string(before)  ? "is new"
                             : !json_is_string(after) ? "is gone"
                                                      : "is not the same");
        log_warning("the cache lacked %s of `%s` when the run was saved; it is used from here on", name, key);
    }
    return true;
}

static bool has_name(const json_t *record, const char *name) {
    const char *recorded = json_string_value(json_object_get(record, "name"));
    return recorded && name && strcmp(recorded, name) == 0;
}

bool model_records_check(json_t *now, const json_t *saved, Error *error) {
    const char *key;
    json_t *record;
    json_object_foreach(now, key, record) {
        const json_t *before = json_object_get(saved, key);
        // A resumed job may name another reward model, as it may other rewards.
        bool is_replaced = strcmp(key, key_of(ROLE_REWARD_MODEL).text) == 0 &&
                           !has_name(before, json_string_value(json_object_get(record, "name")));
        if (!is_replaced && !check_files(key, record, before, error))
            return false;
    }
    return true;
}

// From the newest checkpoint that can be read. What is wrong with the others is told when they are loaded.
static Commits saved_commits(Job job, const char *run) {
    char *store = run_folder_checkpoints(run);
    StoredCheckpointList list = {0};
    Manifest manifest = {0};
    Error ignored;
    checkpoint_store_list(&list, store, &ignored);
    for (size_t i = 0; i < list.count && !manifest.inputs; i++)
        checkpoint_store_read(&manifest, &list.items[i], &ignored);
    Commits commits = {.has_checkpoint = list.count > 0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const json_t *record =
            json_object_get(json_object_get(manifest.inputs, MODEL_RECORDS_KEY), key_of(role).text);
        const char *commit = json_string_value(json_object_get(record, "commit"));
        if (commit && hub_is_commit(commit) && has_name(record, name_of(&job, role)))
            snprintf(commits.of[role], sizeof commits.of[role], "%s", commit);
    }
    manifest_free(&manifest);
    checkpoint_store_list_free(&list);
    free(store);
    return commits;
}

// A copy of `name`, at `commit` unless that is empty.
static char *name_at(const char *name, const char *commit) {
    if (!name)
        return NULL;
    return *commit ? string_format("%.*s@%s", (int)strcspn(name, "@"), name, commit) : string_clone(name);
}

// Gives a model that was opened at a commit the name that it has in the job, and notes the commit.
static void note_opened(ModelSource *source, const char *name, char commit[HUB_COMMIT_DIGITS + 1]) {
    if (!source || !source->config_json || !name)
        return;
    source->name = string_clone(name);
    if (commit_of(source))
        snprintf(commit, HUB_COMMIT_DIGITS + 1, "%s", commit_of(source));
}

static bool open_policy(Assets *assets, const Job *job, Commits *commits, Error *error) {
    if (commits->has_checkpoint)
        model_source_ignore_adapters();
    JobModel pinned = {name_at(job->model.name, commits->of[ROLE_TRAINER]), job->model.config};
    bool ok = assets_open(assets, pinned, job->weights == JOB_WEIGHTS_RANDOM, job->alphabet, error);
    note_opened(&assets->source, job->model.name, commits->of[ROLE_TRAINER]);
    free(pinned.name);
    return ok;
}

static bool open_all(Assets *assets, Job job, Commits *commits, Error *error) {
    if (!open_policy(assets, &job, commits, error))
        return false;
    Job pinned = job;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const char *name = name_of(&job, role);
        bool is_policy = name && job.model.name && strcmp(name, job.model.name) == 0;
        if (name)
            ((JobModel *)job_role_model(&pinned, role))->name =
                name_at(name, commits->of[is_policy ? ROLE_TRAINER : role]);
    }
    bool ok = assets_open_roles(assets, &pinned, false, error);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (role != ROLE_TRAINER)
            note_opened(source_of(assets, role), name_of(&job, role), commits->of[role]);
        free((char *)name_of(&pinned, role));
    }
    return ok;
}

static bool uses_hub(Job job) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (name_of(&job, role) && hub_is_name(name_of(&job, role)))
            return true;
    return false;
}

static void announce(const ModelSource *source, Role role) {
    if (commit_of(source))
        log_info("`%s` is %s", key_of(role).text, source->pinned_name);
    if (source && source->name && folder_holds(source->folder, ADAPTER_CONFIG_FILE))
        log_warning("%s: the run began without the adapter (" ADAPTER_CONFIG_FILE ") that lies beside these "
                    "weights, and goes on without it",
                    source->name);
}

// With a hub, rank 0 goes first, so the ranks that share its cache download nothing.
bool model_records_open(World *world, Assets *assets, const Job *job, Error *error) {
    bool leads = world->rank == 0, takes_turns = uses_hub(*job);
    Commits commits = leads ? saved_commits(*job, job->output) : (Commits){0};
    if (takes_turns && !world_agree(world, !leads || open_all(assets, *job, &commits, error), error))
        return false;
    world_broadcast(world, &commits, sizeof commits, 0);
    if (!(takes_turns && leads) && !open_all(assets, *job, &commits, error))
        return false;
    for (Role role = 0; leads && role < ROLE_COUNT; role++)
        announce(source_of(assets, role), role);
    return true;
}

bool model_records_open_policy(Assets *assets, const Job *job, const char *run, Error *error) {
    Commits commits = saved_commits(*job, run);
    bool ok = open_policy(assets, job, &commits, error);
    for (size_t i = 0; ok && i < assets->source.files.count; i++)
        ok = hashed_file_hash(&assets->source.files.items[i], error);
    return ok;
}
