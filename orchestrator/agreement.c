#include "orchestrator/agreement.h"

#include "model/files/folder.h"
#include "orchestrator/job/settings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

// Facts are an object of subjects and texts. Both may hold a path, which need not be UTF-8.
static void add_fact(json_t *facts, const char *subject, const char *text) {
    json_object_set_new_nocheck(facts, subject, json_string_nocheck(text));
}

// Files up to 16 MiB are read whole, and larger ones at evenly spread places. NULL if it cannot be read.
static char *describe_file(const char *path) {
    enum { PIECES = 256, PIECE_BYTES = 64 << 10 };
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    DiskFile file;
    Error unused;
    bool ok = disk_open(&file, path, O_RDONLY, &unused);
    char *piece = NEW(char, PIECE_BYTES);
    uint64_t hash = 0;
    int64_t size = status.st_size, stride = LARGER(size / PIECES, PIECE_BYTES);
    for (int64_t at = 0; ok && at < size; at += stride) {
        size_t bytes = (size_t)SMALLER(size - at, PIECE_BYTES);
        ok = disk_read(&file, piece, bytes, at, &unused);
        hash = XXH3_64bits_withSeed(piece, bytes, hash);
    }
    free(piece);
    disk_close(&file);
    return ok ? string_format("%" PRId64 " bytes with the hash %016" PRIx64, size, hash) : NULL;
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
    char *program = describe_file("/proc/self/exe");
    char *build = string_format("version " BATON_VERSION " (%s)", program ? program : "unreadable");
    add_fact(facts, "its build of Baton", build);
    walk(settings, "", facts, add_setting);
    json_decref(settings);
    free(build);
    free(program);
    return compare(world, facts, error);
}

// Only rank 0 reads the data, so other hosts need no copy. But any host may be rank 0's after a relaunch.
static void add_named_file(json_t *facts, const char *key, const json_t *value) {
    const char *path = json_string_value(value);
    bool is_interpreter = strcmp(key, "python") == 0; // which each host's system may have built
    char *text = path && path[0] == '/' && !is_interpreter ? describe_file(path) : NULL;
    if (!text)
        return;
    char *subject = string_format("the file %s (`%s`)", path, key);
    add_fact(facts, subject, text);
    free(subject);
    free(text);
}

static void add_model(json_t *facts, const char *name, const ModelSource *source) {
    char *fingerprint = string_format("the fingerprint %016" PRIx64, source->fingerprint);
    char *weights = string_format("the %s's config or weights", name);
    add_fact(facts, weights, fingerprint);
    free(weights);
    free(fingerprint);
    for (size_t i = 0; source->folder && i < LENGTH(COMPANION_FILES); i++) {
        char *path = path_join(source->folder, COMPANION_FILES[i]), *text = describe_file(path);
        char *subject = string_format("the %s's %s", name, COMPANION_FILES[i]);
        add_fact(facts, subject, text ? text : "no such file");
        free(subject);
        free(text);
        free(path);
    }
}

bool agreement_on_files(World *world, const Job *job, const Assets *assets, Error *error) {
    if (world->size == 1)
        return true;
    json_t *facts = json_object(), *settings = settings_to_json(&job_settings, job);
    add_model(facts, "model", &assets->source);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (assets_source(assets, role) != &assets->source)
            add_model(facts, role_names[role], assets_source(assets, role));
    walk(settings, "", facts, add_named_file);
    json_decref(settings);
    return compare(world, facts, error);
}
