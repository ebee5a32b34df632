#include "orchestrator/rank/agreement.h"

#include "orchestrator/rank/shared_hashes.h"
#include "orchestrator/spec/settings_write.h"

#include <inttypes.h>
#include <string.h>

// Facts are an object of subjects and texts. Both may hold a path, which need not be UTF-8.
static void add_fact(json_t *facts, const char *subject, const char *text) {
    json_object_set_new_nocheck(facts, subject, json_string_nocheck(text));
}

static void add_hash(json_t *facts, const char *subject, uint64_t hash) {
    char *text = string_format("the hash %016" PRIx64, hash);
    add_fact(facts, subject, text);
    free(text);
}

// Rank 0's facts, as subjects and texts that each end in a NUL.
static char *facts_of_rank_0(World *world, json_t *facts, size_t *size) {
    Buffer packed = {0};
    const char *subject;
    json_t *text;
    json_object_foreach(facts, subject, text) {
        buffer_append(&packed, subject, strlen(subject) + 1);
        buffer_append(&packed, json_string_value(text), json_string_length(text) + 1);
    }
    *size = packed.size;
    world_broadcast(world, size, sizeof *size, 0);
    char *first = memory_resize(buffer_take(&packed), *size, 1);
    world_broadcast(world, first, *size, 0);
    return first;
}

// Takes over `facts`. A subject of which this rank knows nothing is no difference.
static bool compare(World *world, json_t *facts, Error *error) {
    size_t size;
    char *first = facts_of_rank_0(world, facts, &size);
    bool ok = true;
    for (size_t at = 0; ok && at < size;) {
        const char *subject = first + at, *theirs = subject + strlen(subject) + 1;
        const char *ours = json_string_value(json_object_get(facts, subject));
        ok = !ours || strcmp(ours, theirs) == 0 ||
             error_set(error,
                       "rank %d, on %s, differs from rank 0 in %s: it has %.300s, and rank 0 has %.300s",
                       world->rank, world->host, subject, ours, theirs);
        at += strlen(subject) + strlen(theirs) + 2;
    }
    free(first);
    json_decref(facts);
    return ok;
}

// Calls `visit` on each value within `value`, with its dotted key.
static void walk(json_t *value, const char *key, json_t *facts,
                 void (*visit)(json_t *facts, const char *key, const json_t *value)) {
    const char *name;
    size_t index;
    json_t *item;
    json_object_foreach(value, name, item) {
        char *inner = string_format("%s%s%s", key, key[0] ? "." : "", name);
        walk(item, inner, facts, visit);
        free(inner);
    }
    json_array_foreach(value, index, item) {
        char *inner = string_format("%s[%zu]", key, index);
        walk(item, inner, facts, visit);
        free(inner);
    }
    if (key[0])
        visit(facts, key, value);
}

// An object or a list comes after its members, so that the innermost difference is named.
static void add_setting(json_t *facts, const char *key, const json_t *value) {
    if (strcmp(key, "threads") == 0) // hosts may have different cores
        return;
    char *subject = string_format("the setting `%s`", key);
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_REAL_PRECISION(15));
    if (text)
        add_fact(facts, subject, text);
    free(text);
    free(subject);
}

bool agreement_on_job(World *world, const Job *job, Error *error) {
    if (world->size == 1)
        return true;
    json_t *facts = json_object(), *settings = settings_to_json(&job_settings, job);
    uint64_t program = 0;
    file_hash("/proc/self/exe", &program, &(Error){0});
    char *build = string_format("version " BATON_VERSION " (the hash %016" PRIx64 ")", program);
    add_fact(facts, "its build of Baton", build);
    walk(settings, "", facts, add_setting);
    json_decref(settings);
    free(build);
    return compare(world, facts, error);
}

// Only rank 0 reads the data, so other hosts need no copy. But any host may be rank 0's after a relaunch.
static void add_path(json_t *paths, const char *key, const json_t *value) {
    const char *path = json_string_value(value);
    bool is_interpreter = strcmp(key, "python") == 0; // which each host's system may have built
    if (!path || path[0] != '/' || is_interpreter)
        return;
    char *subject = string_format("the file %s (`%s`)", path, key);
    add_fact(paths, subject, path);
    free(subject);
}

static bool agree_on_named_files(World *world, const Job *job, Error *error) {
    json_t *paths = json_object(), *facts = json_object(), *settings = settings_to_json(&job_settings, job),
           *path;
    walk(settings, "", paths, add_path);
    HashedFile *files = NEW(HashedFile, json_object_size(paths)), *file = files;
    HashedFiles list = {0};
    const char *subject;
    json_object_foreach(paths, subject, path) {
        hashed_file_open(file, json_string_value(path), &(Error){0}); // whoever needs it says what is wrong
        PUSH(&list, file++);
    }
    bool ok = shared_hashes(world, &list, HASH_COPIES, error);
    file = files;
    json_object_foreach(paths, subject, path) {
        if (file->has_hash)
            add_hash(facts, subject, file->hash);
        hashed_file_close(file++);
    }
    free(list.items);
    free(files);
    json_decref(settings);
    json_decref(paths);
    return compare(world, facts, error) && ok;
}

// NULL for a role that computes with the job's own model, which the trainer stands for.
static const ModelSource *own_source(const Assets *assets, Role role) {
    const ModelSource *source = assets_source(assets, role);
    return role == ROLE_TRAINER || source != &assets->source ? source : NULL;
}

static const char *model_name(Role role) {
    return role == ROLE_TRAINER ? "model" : role_names[role];
}

// Ranks must have lists of the same files before they can share the hashing.
static void add_file_names(json_t *facts, Role role, const ModelSource *source) {
    Buffer names = {0};
    for (int32_t i = 0; i < source->weights.count; i++)
        buffer_format(&names, "%s%s", i ? ", " : "", basename(source->weights.files[i].path));
    char *subject = string_format("the %s's files of weights", model_name(role));
    add_fact(facts, subject, buffer_text(&names));
    free(subject);
    buffer_free(&names);
}

static void add_file_hashes(json_t *facts, Role role, const ModelSource *source) {
    for (size_t i = 0; i < source->files.count; i++) {
        const HashedFile *file = &source->files.items[i];
        char *subject = string_format("the %s's %s", model_name(role), basename(file->path));
        if (file->has_hash)
            add_hash(facts, subject, file->hash);
        else
            add_fact(facts, subject, "no such file");
        free(subject);
    }
}

static bool agree_on_models(World *world, const Assets *assets,
                            void (*add)(json_t *facts, Role role, const ModelSource *source), Error *error) {
    json_t *facts = json_object();
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (own_source(assets, role))
            add(facts, role, own_source(assets, role));
    return world_agree(world, compare(world, facts, error), error);
}

static bool hash_models(World *world, Assets *assets, Error *error) {
    HashedFiles files = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const ModelSource *source = own_source(assets, role);
        for (size_t i = 0; source && i < source->files.count; i++)
            PUSH(&files, &source->files.items[i]);
    }
    bool ok = shared_hashes(world, &files, HASH_ALL, error);
    free(files.items);
    return ok;
}

bool agreement_on_files(World *world, const Job *job, Assets *assets, Error *error) {
    return agree_on_models(world, assets, add_file_names, error) && hash_models(world, assets, error) &&
           agree_on_models(world, assets, add_file_hashes, error) && agree_on_named_files(world, job, error);
}
