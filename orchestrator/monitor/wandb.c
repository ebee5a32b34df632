#include "orchestrator/monitor/wandb.h"

#include "base/python.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/store/held_folder.h"

#include <math.h>
#include <sys/socket.h>

// It releases the value.
static bool send_line(const PythonProcess *python, json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    Buffer line = {0};
    buffer_format(&line, "%s\n", text ? text : "{}");
    bool ok = send(python->socket, line.data, line.size, MSG_NOSIGNAL) == (ssize_t)line.size;
    buffer_free(&line);
    free(text);
    json_decref(value);
    return ok;
}

bool wandb_follow(const RunView *run, const Job *job, bool resumes, int ending, Error *error) {
    char folder[64];
    held_folder_lend(run->folder, folder, sizeof folder);
    const char *const arguments[] = {folder, run->name, job->log.wandb, resumes ? "resume" : "new", NULL};
    PythonProcess python;
    if (!python_start(&python, job->python, "baton.wandb_sink", arguments, error))
        return false;
    CurveReader curves = curve_reader_open(run, 0);
    json_t *line = job_public_settings(job);
    while (line && send_line(&python, line)) // if Python has ended, its output says why
        line = curve_reader_await(&curves, ending);
    send_line(&python, json_null());
    curve_reader_close(&curves);
    Buffer output = {0};
    bool ok = python_finish(&python, INFINITY, &output, error);
    buffer_free(&output);
    return ok;
}
