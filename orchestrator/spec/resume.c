#include "orchestrator/spec/resume.h"

#include "orchestrator/spec/schema.h"
#include "orchestrator/spec/settings.h"

#include <fnmatch.h>
#include <string.h>

static bool fits_any(const char *key, const char *const *patterns, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], key, 0) == 0)
            return true;
    return false;
}

// NULL for a section, and for a setting that this version lacks.
static const Setting *setting_of(const char *key) {
    for (const Setting *row = job_settings.rows; row < job_settings.rows + job_settings.count; row++) {
        size_t size = strlen(row->key);
        if (strncmp(key, row->key, size) == 0 && (key[size] == '.' || !key[size]))
            return row;
    }
    return NULL;
}

static void compare(const char *key, json_t *before, json_t *after, json_t *changes);

// The keys of the job, a reward or a tool are all written out, so one that is missing is from another
// version.
static void compare_objects(const char *key, json_t *before, json_t *after, json_t *changes) {
    bool is_table =
        !setting_of(key) || (strncmp(key, "env.", strlen("env.")) == 0 && !strstr(key, ".options"));
    json_t *both = json_copy(before), *unused;
    json_object_update(both, after);
    const char *name;
    json_object_foreach(both, name, unused) {
        json_t *from = json_object_get(before, name), *to = json_object_get(after, name);
        char *inner = string_format("%s%s%s", key, *key ? "." : "", name);
        if (!is_table || (from && to))
            compare(inner, from, to, changes);
        free(inner);
    }
    json_decref(both);
}

static void compare(const char *key, json_t *before, json_t *after, json_t *changes) {
    if (json_equal(before, after) || strcmp(key, "output") == 0)
        return;
    if (json_is_object(before) && json_is_object(after)) {
        compare_objects(key, before, after, changes);
    } else if (json_is_object(json_array_get(before, 0)) &&
               json_array_size(before) == json_array_size(after)) {
        for (size_t i = 0; i < json_array_size(before); i++) {
            char *inner = string_format("%s.%zu", key, i);
            compare(inner, json_array_get(before, i), json_array_get(after, i), changes);
            free(inner);
        }
    } else {
        json_array_append_new(changes,
                              json_pack("{s:s, s:O?, s:O?}", "key", key, "from", before, "to", after));
    }
}

json_t *changes_find(json_t *before, json_t *after) {
    json_t *changes = json_array();
    compare("", before, after, changes);
    return changes;
}

const char *change_key(const json_t *change) {
    return json_string_value(json_object_get(change, "key"));
}

static char *show(const json_t *value) {
    if (json_is_null(value))
        return string_clone("nothing");
    if (!json_is_real(value))
        return json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    Buffer text = {0};
    schema_write_real(json_real_value(value), &text);
    return buffer_take(&text);
}

char *change_describe(const json_t *change) {
    char *from = show(json_object_get(change, "from")), *to = show(json_object_get(change, "to"));
    char *text = string_format("%s from %.400s to %.400s", change_key(change), from, to);
    free(from);
    free(to);
    return text;
}

bool change_is_refused(const json_t *change) {
    const Setting *setting = setting_of(change_key(change));
    return setting && setting->fixed;
}

bool change_bears_on_results(const json_t *change) {
    static const char *const others[] = {"device",
                                         "*workers",
                                         "threads",
                                         "placement",
                                         "replan",
                                         "max_tp",
                                         "*.tp",
                                         "timeout",
                                         "startup_timeout",
                                         "time_limit",
                                         "max_restarts",
                                         "hosts",
                                         "python",
                                         "rollout.max_sequences",
                                         "rollout.prefill_tokens",
                                         "rollout.*kv*",
                                         "env.start_timeout",
                                         "trainer.recompute",
                                         "trainer.shard_weights",
                                         "trainer.cp",
                                         "*.offload",
                                         "sync.*",
                                         "checkpoint.*",
                                         "export.*",
                                         "log.*"};
    const Setting *setting = setting_of(change_key(change));
    return setting && !fits_any(setting->key, others, LENGTH(others));
}

bool change_is_of_path(const json_t *change) {
    static const char *const keys[] = {"data.train", "data.eval", "data.train.*.path", "data.eval.*.path",
                                       "env.*.path"};
    const char *key = change_key(change);
    return json_is_string(json_object_get(change, "from")) && json_is_string(json_object_get(change, "to")) &&
           fits_any(key, keys, LENGTH(keys)) && !strstr(key, ".options.");
}

bool change_is_to_default(const json_t *change) {
    const Setting *setting = setting_of(change_key(change));
    const char *word = json_string_value(json_object_get(change, "to"));
    return setting && setting->fallback && word && strcmp(word, setting->fallback) == 0;
}
