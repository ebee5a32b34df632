#include "orchestrator/store/failure_log.h"

#include "base/files.h"
#include "base/json_values.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/store/held_folder.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define CAUSE_FILE "cause.txt"
#define SAMPLES_FILE "failures.jsonl"
#define OLDER_SAMPLES_FILE "failures.older.jsonl"

enum { SAMPLES_BYTES = 4 << 20 };

static struct {
    char samples[PATH_MAX];
    int folder;
    pid_t owner;
    struct timespec opened_at;
} run_log = {.folder = -1};

static FILE *open_file(const char *name, int flags) {
    int file =
        openat(run_log.folder, name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC | flags, 0666);
    return file < 0 ? NULL : fdopen(file, "a");
}

static bool has_older_cause(void) {
    struct stat cause;
    return fstatat(run_log.folder, CAUSE_FILE, &cause, 0) == 0 &&
           (cause.st_mtime != run_log.opened_at.tv_sec ? cause.st_mtime < run_log.opened_at.tv_sec
                                                       : cause.st_mtim.tv_nsec < run_log.opened_at.tv_nsec);
}

// A rank is the child of its sentinel. The end of a process further down, such as a reward's, is not the
// job's.
static void keep_cause(const char *cause) {
    if ((getpid() != run_log.owner && getppid() != run_log.owner) || run_log.folder < 0)
        return;
    FILE *file = open_file(CAUSE_FILE, has_older_cause() ? O_TRUNC : O_EXCL);
    if (!file)
        return;
    terminal_print(file, cause);
    fputc('\n', file);
    fclose(file);
}

void failure_log_hold(const char *run) {
    char *logs = path_join(run, "logs");
    if (run_log.folder >= 0)
        close(run_log.folder);
    run_log.folder = open(logs, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    snprintf(run_log.samples, sizeof run_log.samples, "/proc/self/fd/%d/" SAMPLES_FILE, run_log.folder);
    free(logs);
}

void failure_log_open(const char *run) {
    const char *expected = getenv(RUN_ID_VARIABLE);
    if (!expected || strcmp(expected, run_id_read(run).text) == 0)
        failure_log_hold(run);
    run_log.owner = getpid();
    clock_gettime(CLOCK_REALTIME_COARSE, &run_log.opened_at); // the clock of files' times
    fail_set_keeper(keep_cause);
}

void failure_log_begin(void) {
    if (run_log.folder >= 0)
        unlinkat(run_log.folder, CAUSE_FILE, 0);
}

void failure_log_close(int status) {
    if (status == EXIT_FAILED)
        keep_cause("no rank could tell why; see the job's output");
    else if (status != EXIT_BAD_INPUT && run_log.folder >= 0)
        unlinkat(run_log.folder, CAUSE_FILE, 0);
    fail_set_keeper(NULL);
}

const char *failure_log_append(json_t *line) {
    secrets_scrub(json_object_get(line, "traceback"));
    struct stat samples;
    if (fstatat(run_log.folder, SAMPLES_FILE, &samples, 0) == 0 && samples.st_size >= SAMPLES_BYTES)
        renameat(run_log.folder, SAMPLES_FILE, run_log.folder, OLDER_SAMPLES_FILE);
    FILE *file = open_file(SAMPLES_FILE, 0);
    bool ok =
        file && json_dumpf(line, file, JSON_LINE_FLAGS | JSON_ENSURE_ASCII) == 0 && fputc('\n', file) != EOF;
    json_decref(line);
    return file && fclose(file) == 0 && ok ? run_log.samples : NULL;
}

json_t *failure_log_read_cause(const char *run) {
    char *path = path_join(run, "logs/" CAUSE_FILE);
    Buffer text = {0};
    json_t *cause = file_read(path, &text, &(Error){0})
                        ? json_stringn(buffer_text(&text), text.size - (text.size > 0))
                        : NULL;
    buffer_free(&text);
    free(path);
    return cause;
}
