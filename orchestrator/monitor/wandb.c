#include "orchestrator/monitor/wandb.h"

#include "orchestrator/spec/secrets.h"

#include <math.h>
#include <sys/socket.h>

// It releases the value.
static bool send_line(const Wandb *wandb, json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    Buffer line = {0};
    buffer_format(&line, "%s\n", text ? text : "{}");
    bool ok = send(wandb->python.socket, line.data, line.size, MSG_NOSIGNAL) == (ssize_t)line.size;
    buffer_free(&line);
    free(text);
    json_decref(value);
    return ok;
}

bool wandb_open(Wandb *wandb, const RunView *run, const char *folder, const Job *job, bool resumes,
                Error *error) {
    const char *const arguments[] = {folder, run->name, job->log.wandb, resumes ? "resume" : "new", NULL};
    if (!python_start(&wandb->python, job->python, "baton.wandb_sink", arguments, error))
        return false;
    wandb->curves = curve_reader_open(run, 0);
    send_line(wandb, job_public_settings(job));
    return true;
}

bool wandb_catch_up(Wandb *wandb) {
    for (json_t *row; (row = curve_reader_next(&wandb->curves));)
        if (!send_line(wandb, row))
            return false;
    return true;
}

bool wandb_finish(Wandb *wandb, Error *error) {
    send_line(wandb, json_null());
    Buffer output = {0};
    bool ok = python_finish(&wandb->python, INFINITY, &output, error);
    buffer_free(&output);
    curve_reader_close(&wandb->curves);
    return ok;
}
