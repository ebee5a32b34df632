#include "orchestrator/run_folder.h"

#include "base/files.h"
#include "orchestrator/json_values.h"
#include "reshard/checkpoint/shelf.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

static const char *const log_names[LOG_COUNT] = {"metrics.jsonl",       "samples.jsonl",
                                                 "eval.jsonl",          "eval_samples.jsonl",
                                                 "logs/launches.jsonl", "decisions.jsonl"};

static FILE *open_file(const RunFolder *folder, const char *name, Error *error) {
    char *path = path_join(folder->job->output, name);
    FILE *file = fopen(path, "a+e");
    if (!file)
        error_format(error, "%s: cannot open: %s", path, strerror(errno));
    free(path);
    return file;
}

static bool holds(const RunFolder *folder, const char *name) {
    char *path = path_join(folder->job->output, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

static bool take_lock(RunFolder *folder, Error *error) {
    if (!folder->lock && !(folder->lock = open_file(folder, ".lock", error)))
        return false;
    // A file system without locks fails in another way, and the job goes on unguarded.
    if (flock(fileno(folder->lock), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(error, "%s: another job is running in this folder", folder->job->output);
    return true;
}

static bool check_resume(RunFolder *folder, Error *error) {
    const Job *job = folder->job;
    char *path = path_join(job->output, "job.yaml");
    Job saved;
    bool ok = job_load(&saved, path, NULL, 0, error);
    if (ok) {
        folder->max_tp = saved.max_tp;
        if (job->max_tp == JOB_AUTO)
            saved.max_tp = JOB_AUTO; // the user has changed nothing
        ok = job_check_resume(&saved, job, error) || error_wrap(error, "%s", job->output);
        job_free(&saved);
    }
    free(path);
    return ok;
}

// A file that a run would overwrite, in a folder that no run has used.
static const char *foreign_file(const RunFolder *folder) {
    if (holds(folder, ".lock"))
        return NULL;
    for (LogFile log = 0; log < LOG_COUNT; log++)
        if (holds(folder, log_names[log]))
            return log_names[log];
    return holds(folder, "job.yaml") ? "job.yaml" : NULL;
}

static bool check_fresh_start(const RunFolder *folder, Error *error) {
    static const char remedy[] = "give the job another `output`";
    const char *output = folder->job->output, *foreign = foreign_file(folder);
    if (holds(folder, "model"))
        return error_set(error, "%s: it holds a model, and no checkpoint to go on from; %s", output, remedy);
    return !foreign || error_set(error, "%s: it holds %s, which no run wrote; %s", output, foreign, remedy);
}

char *run_folder_shelf(const char *run) {
    return path_join(run, "checkpoints");
}

char *run_folder_trace(const char *run) {
    return path_join(run, "logs/trace");
}

char *run_folder_log(const char *run, LogFile log) {
    return path_join(run, log_names[log]);
}

// Loading names the damaged ones that it passes over.
static bool check_newest(const Job *job, const ShelvedList *checkpoints, Error *error) {
    for (size_t i = 0; i < checkpoints->count; i++) {
        Manifest manifest;
        ManifestVerdict verdict = shelf_read(&manifest, &checkpoints->items[i], error);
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

static bool check_contents(RunFolder *folder, Error *error) {
    char *shelf = run_folder_shelf(folder->job->output);
    ShelvedList checkpoints;
    bool ok = shelf_list(&checkpoints, shelf, error);
    if (ok && checkpoints.count > 0)
        ok = check_newest(folder->job, &checkpoints, error) && check_resume(folder, error);
    else if (ok)
        ok = check_fresh_start(folder, error);
    shelf_list_free(&checkpoints);
    free(shelf);
    return ok;
}

bool run_folder_claim(RunFolder *folder, const Job *job, Error *error) {
    *folder = (RunFolder){job};
    if (file_exists(job->output))
        return error_set(error, "%s: `output` must be a folder, and this is a file", job->output);
    return (!holds(folder, ".lock") || take_lock(folder, error)) && check_contents(folder, error);
}

// Lines are in order of steps. A crash may have left half of the last one.
static bool keep_through(FILE *log, int32_t step) {
    char *text = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    rewind(log);
    for (ssize_t size; step > 0 && (size = getline(&text, &capacity, log)) > 0; kept += size) {
        json_t *line = text[size - 1] == '\n' ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
        bool is_kept = line && json_integer_value(json_object_get(line, "step")) <= step;
        json_decref(line);
        if (!is_kept)
            break;
    }
    free(text);
    return ftruncate(fileno(log), kept) == 0 && fseeko(log, 0, SEEK_END) == 0;
}

static bool write_job(const Job *job, Error *error) {
    Buffer text = {0};
    job_write(job, &text);
    char *path = path_join(job->output, "job.yaml");
    bool ok = file_write_atomic(path, text.data, text.size, error);
    free(path);
    buffer_free(&text);
    return ok;
}

bool run_folder_begin(RunFolder *folder, int32_t step, Error *error) {
    char *logs = path_join(folder->job->output, "logs"), *shelf = run_folder_shelf(folder->job->output);
    // The shelf is tidied before anything is written, since an interrupted save may have filled the disk.
    bool ok = folder_create(logs, error) && take_lock(folder, error) && shelf_set_aside(shelf, step, error) &&
              write_job(folder->job, error);
    char *trace = run_folder_trace(folder->job->output);
    if (ok && step == 0)
        path_remove(trace, &(Error){0});
    free(trace);
    free(shelf);
    free(logs);
    for (LogFile log = 0; ok && log < LOG_COUNT; log++) {
        ok = (folder->logs[log] = open_file(folder, log_names[log], error)) != NULL;
        if (ok && log != LOG_LAUNCHES && !keep_through(folder->logs[log], step))
            ok = error_set(error, "%s/%s: cannot shorten: %s", folder->job->output, log_names[log],
                           strerror(errno));
    }
    return ok;
}

void run_folder_close(RunFolder *folder) {
    for (LogFile log = 0; log < LOG_COUNT; log++)
        if (folder->logs[log])
            fclose(folder->logs[log]);
    if (folder->lock)
        fclose(folder->lock);
    *folder = (RunFolder){0};
}

static void check_written(const RunFolder *folder, LogFile log, bool ok) {
    if (!ok)
        fatal("%s/%s: cannot write: %s", folder->job->output, log_names[log], strerror(errno));
}

void run_folder_append(RunFolder *folder, LogFile log, json_t *line) {
    if (log == LOG_METRICS)
        json_object_set_new(line, "unix_time", json_integer(time(NULL)));
    FILE *file = folder->logs[log];
    check_written(folder, log,
                  json_dumpf(line, file, JSON_LINE_FLAGS) == 0 && fputc('\n', file) != EOF &&
                      fflush(file) == 0);
}

void run_folder_sync(RunFolder *folder) {
    for (LogFile log = 0; log < LOG_COUNT; log++)
        check_written(folder, log, fsync(fileno(folder->logs[log])) == 0);
}
