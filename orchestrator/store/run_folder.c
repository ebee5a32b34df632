#include "orchestrator/store/run_folder.h"

#include "base/files.h"
#include "base/json_values.h"
#include "base/log.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/paths.h"
#include "orchestrator/spec/schema.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/store/log_repair.h"
#include "reshard/checkpoint/store.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char *const log_names[LOG_COUNT] = {"metrics.jsonl",       "samples.jsonl",
                                                 "eval.jsonl",          "eval_samples.jsonl",
                                                 "logs/launches.jsonl", "decisions.jsonl"};

static const char *root_of(const RunFolder *folder) {
    return folder->held.path ? folder->held.path : folder->output;
}

static FILE *open_file(const RunFolder *folder, const char *name, Error *error) {
    char *path = path_join(root_of(folder), name);
    FILE *file = fopen(path, "a+e");
    if (!file)
        file_error_format(error, path, "open");
    free(path);
    return file;
}

static bool holds(const RunFolder *folder, const char *name) {
    char *path = path_join(root_of(folder), name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

static bool take_lock(RunFolder *folder, Error *error) {
    if (!folder->lock && !(folder->lock = open_file(folder, ".lock", error)))
        return false;
    // A file system without locks fails in another way, and the job goes on unguarded.
    if (flock(fileno(folder->lock), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(error, "%s: another job is running in this folder", folder->output);
    return true;
}

// A run with no checkpoint starts again, whatever its job.yaml holds.
static bool read_stored_job(RunFolder *folder, Error *error) {
    char *path = path_join(root_of(folder), "job.yaml");
    Job stored;
    bool is_loaded = job_load_stored(&stored, path, error);
    folder->had_job = file_exists(path);
    folder->history = history_open(root_of(folder), folder->job, is_loaded ? &stored : NULL);
    if (is_loaded)
        job_free(&stored);
    free(path);
    return is_loaded || !folder->had_checkpoint;
}

// A file that a run would overwrite, in a folder that no run has used.
static const char *foreign_file(const RunFolder *folder) {
    if (holds(folder, ".lock"))
        return NULL;
    for (LogFile log = 0; log < LOG_COUNT; log++)
        if (holds(folder, log_names[log]))
            return log_names[log];
    return holds(folder, "job.yaml") ? "job.yaml" : holds(folder, HISTORY_FILE) ? HISTORY_FILE : NULL;
}

static bool check_fresh_start(const RunFolder *folder, Error *error) {
    static const char remedy[] = "give the job another `output`";
    const char *output = folder->output, *foreign = foreign_file(folder);
    if (holds(folder, "model"))
        return error_set(error, "%s: it holds a model, and no checkpoint to go on from; %s", output, remedy);
    return !foreign || error_set(error, "%s: it holds %s, which no run wrote; %s", output, foreign, remedy);
}

char *run_folder_checkpoints(const char *run) {
    return path_join(run, "checkpoints");
}

char *run_folder_trace(const char *run) {
    return path_join(run, "logs/trace");
}

char *run_folder_log(const char *run, LogFile log) {
    return path_join(run, log_names[log]);
}

// A copy that was made with a shell's wildcard has no .lock.
bool run_folder_exists(const char *run) {
    return folder_holds(run, "job.yaml") && (folder_holds(run, ".lock") || folder_holds(run, HISTORY_FILE) ||
                                             folder_holds(run, log_names[LOG_LAUNCHES]));
}

char *run_folder_own_output(const char *job_path) {
    char *path = path_absolute(".", job_path), *run = path_parent(path), *last = history_last_output(run);
    Job job;
    Buffer override = {0};
    if (strcmp(strrchr(path, '/'), "/job.yaml") == 0 && run_folder_exists(run) &&
        job_load_stored(&job, path, &(Error){0})) {
        json_t *name = json_string(run);
        char *place = realpath(run, NULL), *named = realpath(job.output, NULL);
        if (name && !(place && named && strcmp(place, named) == 0) &&
            (!last || strcmp(last, job.output) == 0)) {
            buffer_append_text(&override, "output=");
            schema_write(name, &override);
        }
        free(named);
        free(place);
        json_decref(name);
        job_free(&job);
    }
    free(last);
    free(run);
    free(path);
    return override.data;
}

// Loading names the damaged ones that it passes over.
static bool check_newest(const Job *job, const StoredCheckpointList *checkpoints, Error *error) {
    for (size_t i = 0; i < checkpoints->count; i++) {
        Manifest manifest;
        ManifestVerdict verdict = checkpoint_store_read(&manifest, &checkpoints->items[i], error);
        manifest_free(&manifest);
        if (verdict == MANIFEST_DAMAGED)
            continue;
        return verdict == MANIFEST_WHOLE &&
               (checkpoints->items[i].step <= job->steps ||
                error_set(error, "%s: the run is at step %lld, and `steps` is only %d", job->output,
                          (long long)checkpoints->items[i].step, job->steps));
    }
    return error_wrap(error, "no checkpoint can be read; restore one, or give the job another `output`");
}

void run_folder_sign(const RunFolder *folder, json_t *state) {
    json_object_set_new(state, "run", json_string(folder->held.id.text));
}

// Checkpoints of format 1 and 2 name no run. Where the folder has no id, it takes the checkpoint's.
static bool check_owner(RunId *id, const char *checkpoint, const Manifest *manifest, Error *error) {
    const char *named = json_string_value(json_object_get(manifest->state, "run"));
    if (named && !id->text[0])
        snprintf(id->text, sizeof id->text, "%s", named);
    return !named || strcmp(named, id->text) == 0 ||
           error_set(error,
                     "%s: this checkpoint is of another run (%.32s) than its folder (%s); move it away",
                     checkpoint, named, id->text);
}

bool run_folder_owns(const char *run, const char *checkpoint, const Manifest *manifest, Error *error) {
    RunId id = run_id_read(run);
    return check_owner(&id, checkpoint, manifest, error);
}

// The older ones count too, since the run would prune them.
static bool check_owners(RunId *id, const StoredCheckpointList *checkpoints, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < checkpoints->count; i++) {
        Manifest manifest;
        ok = checkpoint_store_read(&manifest, &checkpoints->items[i], &(Error){0}) != MANIFEST_WHOLE ||
             check_owner(id, checkpoints->items[i].folder, &manifest, error);
        manifest_free(&manifest);
    }
    return ok;
}

static bool check_resume(RunFolder *folder, const StoredCheckpointList *checkpoints, Error *error) {
    return check_owners(&folder->id, checkpoints, error) && check_newest(folder->job, checkpoints, error) &&
           (history_check_resume(&folder->history, folder->job, error) ||
            error_wrap(error, "%s", folder->output));
}

static bool check_contents(RunFolder *folder, Error *error) {
    char *store = run_folder_checkpoints(root_of(folder));
    StoredCheckpointList checkpoints;
    bool ok = checkpoint_store_list(&checkpoints, store, error);
    folder->had_checkpoint = checkpoints.count > 0;
    ok = ok && read_stored_job(folder, error) &&
         (folder->had_checkpoint ? check_resume(folder, &checkpoints, error)
                                 : check_fresh_start(folder, error));
    checkpoint_store_list_free(&checkpoints);
    free(store);
    return ok;
}

bool run_folder_claim(RunFolder *folder, const Job *job, Error *error) {
    *folder = (RunFolder){job, .output = string_clone(job->output)};
    if (file_exists(job->output))
        return error_set(error, "%s: `output` must be a folder, and this is a file", job->output);
    const char *expected = getenv(RUN_ID_VARIABLE);
    if (expected ? !held_folder_join(&folder->held, job->output, expected, error)
                 : folder_exists(job->output) && !held_folder_open(&folder->held, job->output, error))
        return false;
    folder->id = folder->held.id;
    return (!holds(folder, ".lock") || take_lock(folder, error)) && check_contents(folder, error);
}

void run_folder_note_data(RunFolder *folder, const Prompts *prompts) {
    const SetList *sets = prompts->use == PROMPTS_TRAIN ? &folder->job->data.train : &folder->job->data.eval;
    for (size_t i = 0; i < prompts->sets.count; i++)
        if (prompts->sets.items[i].dataset)
            history_add_data(&folder->history, sets->items[i].path,
                             dataset_hash(prompts->sets.items[i].dataset));
}

// Start-up takes a while, in which another job may have come, and even gone.
static bool take_folder(RunFolder *folder, Error *error) {
    HeldFolder *held = &folder->held;
    if (held->path ? !held_folder_check(held, error)
                   : !folder_create(folder->output, error) || !held_folder_open(held, folder->output, error))
        return false;
    if (!take_lock(folder, error))
        return false;
    return holds(folder, "job.yaml") == folder->had_job ||
           error_set(error, "%s: another job has used this folder while this one started", folder->output);
}

static bool write_job(const char *run, json_t *settings, Error *error) {
    Buffer text = {0};
    schema_write(settings, &text);
    char *path = path_join(run, "job.yaml");
    bool ok = file_write_atomic(path, text.data, text.size, error);
    free(path);
    buffer_free(&text);
    return ok;
}

static bool has_logged(const RunFolder *folder, LogFile log) {
    struct stat status;
    return fstatat(folder->held.descriptor, log_names[log], &status, 0) == 0 && status.st_size > 0;
}

static bool move_file(const char *from_folder, const char *to_folder, const char *name, Error *error) {
    char *from = path_join(from_folder, name), *to = path_join(to_folder, name);
    bool ok = !file_exists(from) || path_commit(from, to, error);
    free(to);
    free(from);
    return ok;
}

// A run that starts again would overwrite its logs. The same job makes them anew, and another does not.
static bool keep_earlier_results(const RunFolder *folder, Error *error) {
    bool has_steps = has_logged(folder, LOG_METRICS);
    if (!(has_steps || has_logged(folder, LOG_EVALUATIONS)) ||
        !history_differs(&folder->history, folder->job, has_steps))
        return true;
    const char *run = root_of(folder);
    char *earlier = NULL;
    for (int number = 1; !earlier || folder_exists(earlier); number++) {
        free(earlier);
        earlier = string_format("%s/earlier/%d", run, number);
    }
    json_t *settings = history_last_settings(&folder->history);
    bool ok = folder_create(earlier, error) && (!settings || write_job(earlier, settings, error));
    for (LogFile log = 0; ok && log < LOG_COUNT; log++)
        ok = log == LOG_LAUNCHES || move_file(run, earlier, log_names[log], error);
    ok = ok && move_file(run, earlier, HISTORY_FILE, error);
    if (ok)
        log_info(
            "this job differs from the folder's last, and starts from step 1; the earlier results are in %s",
            earlier);
    free(earlier);
    return ok;
}

static bool open_logs(RunFolder *folder, int32_t step, Error *error) {
    char *logs = path_join(root_of(folder), "logs"), *trace = run_folder_trace(root_of(folder));
    bool ok = folder_create(logs, error);
    if (step == 0)
        path_remove(trace, &(Error){0});
    for (LogFile log = 0; ok && log < LOG_COUNT; log++) {
        char *path = run_folder_log(root_of(folder), log);
        ok = (folder->logs[log] = open_file(folder, log_names[log], error)) &&
             (log == LOG_LAUNCHES || log_repair(folder->logs[log], path, step, log == LOG_METRICS, error));
        free(path);
    }
    free(trace);
    free(logs);
    return ok;
}

static bool store_id(RunFolder *folder, Error *error) {
    return folder->held.id.text[0] ||
           held_folder_set_id(&folder->held, folder->id.text[0] ? folder->id : run_id_draw(), error);
}

bool run_folder_begin(RunFolder *folder, int32_t step, Error *error) {
    if (!take_folder(folder, error) || !history_check_finished(&folder->history, folder->job, step, error))
        return false;
    const char *run = root_of(folder);
    char *store = run_folder_checkpoints(run);
    // The store is tidied before anything is written, since an interrupted save may have filled the disk.
    bool ok =
        checkpoint_store_set_aside(store, step, error) && (step > 0 || keep_earlier_results(folder, error));
    json_t *settings =
        ok ? history_begin(&folder->history, run, folder->job, folder->output, step, error) : NULL;
    ok = settings && write_job(run, settings, error) && store_id(folder, error) &&
         open_logs(folder, step, error);
    json_decref(settings);
    free(store);
    return ok;
}

bool run_folder_share(RunFolder *folder, World *world, Job *job, Error *error) {
    HeldFolder *held = &folder->held, first = *held;
    world_broadcast(world, &first, sizeof first, 0);
    if (!first.path)
        return true;
    if (!held->path && !held_folder_join(held, job->output, first.id.text, error))
        return error_wrap(error, "rank %d, on %s", world->rank, world->host);
    free(job->output);
    job->output = string_clone(held->path);
    return true;
}

void run_folder_close(RunFolder *folder) {
    for (LogFile log = 0; log < LOG_COUNT; log++)
        if (folder->logs[log])
            fclose(folder->logs[log]);
    if (folder->lock)
        fclose(folder->lock);
    history_close(&folder->history);
    held_folder_close(&folder->held);
    free(folder->output);
    *folder = (RunFolder){0};
}

void run_folder_check(const RunFolder *folder) {
    Error error;
    if (!held_folder_check(&folder->held, &error))
        fatal("%s", error.message);
}

static void check_written(const RunFolder *folder, LogFile log, bool ok) {
    if (!ok)
        fatal("%s/%s: cannot write: %s", root_of(folder), log_names[log], strerror(errno));
}

void run_folder_append(RunFolder *folder, LogFile log, json_t *line) {
    if (log == LOG_METRICS) {
        run_folder_check(folder);
        json_object_set_new(line, "unix_time", json_integer(time(NULL)));
    }
    secrets_scrub(json_object_get(line, "failures"));
    FILE *file = folder->logs[log];
    check_written(folder, log,
                  json_dumpf(line, file, JSON_LINE_FLAGS) == 0 && fputc('\n', file) != EOF &&
                      fflush(file) == 0);
}

void run_folder_sync(RunFolder *folder) {
    for (LogFile log = 0; log < LOG_COUNT; log++)
        check_written(folder, log, fsync(fileno(folder->logs[log])) == 0);
    run_folder_check(folder);
}
