#include "orchestrator/store/run_history.h"

#include "base/files.h"
#include "base/hashed_file.h"
#include "base/json_values.h"
#include "base/log.h"
#include "base/redact.h"
#include "orchestrator/spec/resume.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/store/log_reader.h"
#include "reshard/checkpoint/manifest.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

// Whoever loads a file that cannot be read says so.
static void add_file(json_t *files, const char *path) {
    uint64_t hash;
    if (path && file_hash(path, &hash, &(Error){0}))
        json_object_set_new(files, path, json_hash(hash));
}

// A program is often an interpreter, with its script among the arguments. Other files there may be its
// output.
static void add_code(json_t *files, const External *external) {
    add_file(files, external->path);
    for (int32_t i = 0; i < external->args.count; i++)
        if (fnmatch("*.@(py|sh|js|ts|rb|pl|lua|jar)", external->args.items[i], FNM_EXTMATCH) == 0)
            add_file(files, external->args.items[i]);
}

static json_t *read_lines(const char *run) {
    char *path = path_join(run, HISTORY_FILE);
    LogReader reader = log_reader_open(path);
    json_t *lines = json_array();
    for (json_t *line; (line = log_reader_next_row(&reader)); json_decref(line))
        if (json_is_object(json_object_get(line, "settings")))
            json_array_append(lines, line);
    log_reader_close(&reader);
    free(path);
    return lines;
}

History history_open(const char *run, const Job *job, const Job *stored) {
    History history = {read_lines(run), json_object()};
    if (stored && json_array_size(history.lines) == 0)
        json_array_append_new(history.lines,
                              json_pack("{s:i, s:o}", "step", 1, "settings", job_public_settings(stored)));
    for (int32_t i = 0; i < job->env.rewards.count; i++)
        add_code(history.files, &job->env.rewards.items[i].external);
    for (int32_t i = 0; i < job->env.tools.count; i++)
        add_code(history.files, &job->env.tools.items[i].external);
    return history;
}

void history_close(History *history) {
    json_decref(history->lines);
    json_decref(history->files);
    *history = (History){0};
}

// URLs that differ only in their secrets share an entry.
void history_add_data(History *history, const char *location, uint64_t hash) {
    char name[2 * PATH_MAX];
    snprintf(name, sizeof name, "%s", location);
    redact_urls(name, sizeof name);
    const char *other = json_string_value(json_object_get(history->files, name));
    uint64_t others = other && strstr(name, REDACTED) ? strtoull(other, NULL, 16) : 0;
    json_object_set_new(history->files, name, json_hash(hash + others));
}

// The line under which that step was done, or NULL.
static json_t *line_at(const History *history, int32_t step) {
    json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(history->lines); i++)
        if (row_step(json_array_get(history->lines, i)) <= step)
            found = json_array_get(history->lines, i);
    return found;
}

json_t *history_last_settings(const History *history) {
    return json_object_get(line_at(history, INT32_MAX), "settings");
}

char *history_last_output(const char *run) {
    History history = {read_lines(run)};
    const char *output = json_string_value(json_object_get(history_last_settings(&history), "output"));
    char *copy = output ? string_clone(output) : NULL;
    history_close(&history);
    return copy;
}

static json_t *changes_since(const json_t *line, const Job *job) {
    json_t *now = job_public_settings(job);
    json_t *changes = line ? changes_find(json_object_get(line, "settings"), now) : json_array();
    json_decref(now);
    return changes;
}

static json_t *edited_since(const History *history, const json_t *line) {
    json_t *edited = json_array(), *hash;
    const char *path;
    json_object_foreach(history->files, path, hash) {
        const json_t *earlier = json_object_get(json_object_get(line, "files"), path);
        if (earlier && !json_equal(earlier, hash))
            json_array_append_new(edited, json_string(path));
    }
    return edited;
}

// A checkpoint tells by whole files whether it is the same model. One of a run with no history has only
// samples, which must do for another revision, since they are all that checks a branch that has moved.
static bool is_move_of_model(const json_t *line, const json_t *change) {
    const char *from = json_string_value(json_object_get(change, "from")),
               *to = json_string_value(json_object_get(change, "to"));
    if (!from || !to || fnmatch("?(critic.|teacher.|reference.)model", change_key(change), FNM_EXTMATCH) != 0)
        return false;
    size_t size = strcspn(from, "@");
    return json_object_get(line, "files") ||
           (from[0] != '/' && size == strcspn(to, "@") && strncmp(from, to, size) == 0);
}

// Where a hash is not known it is taken for a move. A checkpoint has its own hash of the training data.
static bool is_move(const History *history, const json_t *line, const json_t *change) {
    if (!change_is_of_path(change))
        return is_move_of_model(line, change);
    const char *from = json_string_value(json_object_get(change, "from"));
    const json_t *before = json_object_get(json_object_get(line, "files"), from);
    const json_t *after = json_object_get(history->files, json_string_value(json_object_get(change, "to")));
    return !before || !after || json_equal(before, after);
}

// Describes the first change since `line` that counts, or is NULL. The caller frees it.
static char *first_change(const History *history, const json_t *line, const Job *job,
                          bool (*counts)(const json_t *change)) {
    json_t *changes = changes_since(line, job);
    char *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        if (counts(change) && !is_move(history, line, change))
            found = change_describe(change);
    }
    json_decref(changes);
    return found;
}

bool history_check_resume(const History *history, const Job *job, Error *error) {
    char *change = first_change(history, line_at(history, INT32_MAX), job, change_is_refused);
    bool ok = !change ||
              error_set(error, "a resumed run cannot change %s; undo that, or choose another output", change);
    free(change);
    return ok;
}

static bool bears_on_steps_done(const json_t *change) {
    return change_bears_on_results(change) && strcmp(change_key(change), "steps") != 0;
}

// The version that wrote no history had other defaults, so the same command may differ in those.
static bool bears_on_older_run(const json_t *change) {
    return bears_on_steps_done(change) && !change_is_to_default(change);
}

bool history_differs(const History *history, const Job *job, bool counts_steps) {
    const json_t *line = line_at(history, INT32_MAX);
    char *change =
        first_change(history, line, job, counts_steps ? change_bears_on_results : bears_on_steps_done);
    json_t *edited = edited_since(history, line);
    bool differs = !line || change || json_array_size(edited) > 0;
    json_decref(edited);
    free(change);
    return differs;
}

// The last line says where the run is, so that a job.yaml that has been moved can be told from an edited one.
static bool store(const History *history, const char *run, const char *output, Error *error) {
    json_object_set_new(history_last_settings(history), "output", json_string(output));
    Buffer text = {0};
    for (size_t i = 0; i < json_array_size(history->lines); i++) {
        char *line = json_dumps_readable(json_array_get(history->lines, i), 0);
        buffer_format(&text, "%s\n", line);
        free(line);
    }
    char *path = path_join(run, HISTORY_FILE);
    bool ok = file_write_atomic(path, text.data, text.size, error);
    free(path);
    buffer_free(&text);
    return ok;
}

static void announce(const json_t *changes, const json_t *edited, int32_t steps_done) {
    for (size_t i = 0; i < json_array_size(changes); i++) {
        char *text = change_describe(json_array_get(changes, i));
        log_info("resuming with a change of %s", text);
        free(text);
    }
    for (size_t i = 0; i < json_array_size(edited); i++)
        log_warning("%s has changed since step %d, and holds as it is from step %d on",
                    json_string_value(json_array_get(edited, i)), steps_done, steps_done + 1);
}

static json_t *go_on(History *history, const json_t *line, const Job *job, int32_t steps_done) {
    json_t *changes = changes_since(line, job), *edited = edited_since(history, line);
    json_t *settings = job_public_settings(job);
    announce(changes, edited, steps_done);
    if (json_array_size(changes) > 0 || !json_equal(history->files, json_object_get(line, "files")))
        json_array_append_new(history->lines, json_pack("{s:i, s:O, s:O, s:O, s:O}", "step", steps_done + 1,
                                                        "changes", changes, "edited_files", edited, "files",
                                                        history->files, "settings", settings));
    json_decref(changes);
    json_decref(edited);
    return settings;
}

bool history_check_finished(const History *history, const Job *job, int32_t steps_done, Error *error) {
    const json_t *line = line_at(history, steps_done);
    if (steps_done < job->steps)
        return true;
    bool is_older = !json_object_get(line, "files");
    char *change = first_change(history, line, job, is_older ? bears_on_older_run : bears_on_steps_done);
    bool ok =
        !change || error_set(error,
                             "%s: the run has done its %d steps, so no step would use the change of %s; "
                             "raise `steps`, or give the job another `output`",
                             job->output, job->steps, change);
    free(change);
    return ok;
}

// So that later exports and launches find them.
static void note_moved_models(json_t *settings, const json_t *line, const Job *job) {
    json_t *changes = changes_since(line, job), *change;
    size_t index;
    json_array_foreach(changes, index, change) {
        const char *key = change_key(change);
        char *role = string_format("%.*s", (int)strcspn(key, "."), key);
        if (is_move_of_model(line, change))
            json_object_set(strchr(key, '.') ? json_object_get(settings, role) : settings, "model",
                            json_object_get(change, "to"));
        free(role);
    }
    json_decref(changes);
}

// All that such a launch does is to end the run there, and to export it.
static json_t *stay(const History *history, const json_t *line, const Job *job) {
    json_t *edited = edited_since(history, line), *now = job_public_settings(job);
    json_t *settings = json_deep_copy(json_object_get(line, "settings"));
    log_info("the run has done its %d steps, so nothing is trained", job->steps);
    for (size_t i = 0; i < json_array_size(edited); i++)
        log_warning("%s has changed since these results were made, and no step is left to use it",
                    json_string_value(json_array_get(edited, i)));
    json_object_set(settings, "steps", json_object_get(now, "steps"));
    note_moved_models(settings, line, job);
    if (job->export.dtype != JOB_EXPORT_NONE)
        json_object_set(settings, "export", json_object_get(now, "export"));
    json_decref(now);
    json_decref(edited);
    return settings;
}

json_t *history_begin(History *history, const char *run, const Job *job, const char *output,
                      int32_t steps_done, Error *error) {
    const json_t *line = line_at(history, steps_done);
    bool is_finished = line && steps_done == job->steps;
    for (size_t count;
         (count = json_array_size(history->lines)) > 0 && json_array_get(history->lines, count - 1) != line;)
        json_array_remove(history->lines, count - 1);
    json_t *settings = is_finished ? stay(history, line, job) : go_on(history, line, job, steps_done);
    json_object_set_new(settings, "output", json_string(output));
    if (store(history, run, output, error))
        return settings;
    json_decref(settings);
    return NULL;
}
