// Compares a job with the one that its run was saved with.
#include "base/log.h"
#include "orchestrator/job/schema.h"
#include "orchestrator/job/settings.h"

static char *show(const json_t *value) {
    if (!value || json_is_null(value))
        return string_clone("nothing");
    if (!json_is_real(value))
        return json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    Buffer text = {0};
    schema_write_real(json_real_value(value), &text);
    return buffer_take(&text);
}

// A key of `a` whose value `b` does not share.
static const char *differing_key(json_t *a, const json_t *b) {
    for (void *at = json_object_iter(a); at; at = json_object_iter_next(a, at))
        if (!json_equal(json_object_iter_value(at), json_object_get(b, json_object_iter_key(at))))
            return json_object_iter_key(at);
    return NULL;
}

// Names the innermost key that differs, since a whole model config would bury it.
static void describe_change(json_t *before, json_t *after, Buffer *out) {
    if (json_is_object(before) && json_is_object(after)) {
        const char *key = differing_key(before, after);
        if (!key)
            key = differing_key(after, before);
        buffer_format(out, ".%s", key);
        describe_change(json_object_get(before, key), json_object_get(after, key), out);
        return;
    }
    char *from = show(before), *to = show(after);
    buffer_format(out, " from %.400s to %.400s", from, to);
    free(from);
    free(to);
}

// As in "seed from 0 to 1", or NULL if there is no change. The caller frees it.
static char *find_change(const Setting *setting, const Job *saved, const Job *now) {
    json_t *before = setting_to_json(setting, saved), *after = setting_to_json(setting, now);
    Buffer change = {0};
    if (!json_equal(before, after)) {
        buffer_append_text(&change, setting->key);
        describe_change(before, after, &change);
    }
    json_decref(before);
    json_decref(after);
    return change.data;
}

bool job_check_resume(const Job *saved, const Job *now, Error *error) {
    for (size_t i = 0; i < job_settings.count; i++) {
        char *change = job_settings.rows[i].fixed ? find_change(&job_settings.rows[i], saved, now) : NULL;
        if (change) {
            error_format(error, "a resumed run cannot change %s; undo that, or choose another output",
                         change);
            free(change);
            return false;
        }
    }
    for (size_t i = 0; i < job_settings.count; i++) {
        char *change = find_change(&job_settings.rows[i], saved, now);
        if (change)
            log_info("resuming with a change of %s", change);
        free(change);
    }
    return true;
}
