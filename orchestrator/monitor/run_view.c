#include "orchestrator/monitor/run_view.h"

#include "base/files.h"
#include "orchestrator/control/client.h"
#include "orchestrator/spec/job_file.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static char *name_of(const char *folder) {
    char *path = realpath(folder, NULL), *name = string_clone(path ? strrchr(path, '/') + 1 : folder);
    json_t *valid = json_string(name);
    for (char *byte = name; !valid && *byte; byte++)
        if (*byte & 0x80)
            *byte = '?';
    json_decref(valid);
    free(path);
    return name;
}

RunView run_view_create(const char *folder, int32_t steps) {
    return (RunView){string_clone(folder), name_of(folder), steps};
}

// The logs alone are enough, so that a copy of them can be looked at on another machine.
bool run_view_open(RunView *run, const char *folder, Error *error) {
    char *metrics = run_folder_log(folder, LOG_METRICS), *settings = path_join(folder, "job.yaml");
    bool ok = file_exists(metrics) || client_check_run(folder, error);
    Job job;
    bool has_job = ok && job_load_stored(&job, settings, &(Error){0});
    if (ok)
        *run = run_view_create(folder, has_job ? job.steps : 0);
    if (has_job)
        job_free(&job);
    free(settings);
    free(metrics);
    return ok;
}

void run_view_free(RunView *run) {
    free(run->folder);
    free(run->name);
}

LogReader run_view_log(const RunView *run, LogFile log) {
    char *path = run_folder_log(run->folder, log);
    LogReader reader = log_reader_open(path);
    free(path);
    return reader;
}

json_t *run_view_rows(const RunView *run, LogFile log) {
    LogReader reader = run_view_log(run, log);
    json_t *rows = json_array();
    for (json_t *row; (row = log_reader_next_row(&reader));)
        json_array_append_new(rows, row);
    log_reader_close(&reader);
    return rows;
}

CurveReader curve_reader_open(const RunView *run, int64_t offset) {
    CurveReader reader = {run_view_log(run, LOG_METRICS), offset == 0 ? run : NULL};
    log_reader_seek(&reader.metrics, offset);
    return reader;
}

// Once there is a step, the evaluation before it has been logged, or never will be.
static json_t *take_step_0(CurveReader *reader) {
    bool has_step = log_reader_size(&reader->metrics) > 0;
    LogReader evaluations = run_view_log(reader->run, LOG_EVALUATIONS);
    json_t *first = log_reader_next_row(&evaluations);
    log_reader_close(&evaluations);
    if (first || has_step)
        reader->run = NULL;
    if (first && row_step(first) == 0)
        return first;
    json_decref(first);
    return NULL;
}

json_t *curve_reader_next(CurveReader *reader) {
    json_t *row = reader->run ? take_step_0(reader) : NULL;
    return row || reader->run ? row : log_reader_next_row(&reader->metrics);
}

json_t *curve_reader_await(CurveReader *reader, int ending) {
    enum { PAUSE_MILLISECONDS = 1000 };
    json_t *row;
    for (bool has_ended = false; !(row = curve_reader_next(reader)) && !has_ended;)
        has_ended = TEMP_FAILURE_RETRY(poll(&(struct pollfd){ending, POLLIN}, 1, PAUSE_MILLISECONDS)) != 0;
    return row;
}

void curve_reader_close(CurveReader *reader) {
    log_reader_close(&reader->metrics);
}
