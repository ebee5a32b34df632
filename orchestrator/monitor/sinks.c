#include "orchestrator/monitor/sinks.h"

#include "base/files.h"
#include "base/log.h"
#include "orchestrator/monitor/server.h"
#include "orchestrator/monitor/tensorboard.h"
#include "orchestrator/monitor/wandb.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAUSE_MILLISECONDS = 1000, FOR_EVER = -1 };

typedef struct {
    const Job *job;
    const HeldFolder *folder;
    RunView run;
    int32_t steps_done;
    int ending;
} Sinks;

static bool ends_within(const Sinks *sinks, int milliseconds) {
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){sinks->ending, POLLIN}, 1, milliseconds)) != 0;
}

static void *feed_tensorboard(void *context) {
    const Sinks *sinks = context;
    Tensorboard board;
    Error error;
    bool ok = tensorboard_open(&board, &sinks->run, &error);
    for (bool is_last = false; ok && !is_last; ok = tensorboard_catch_up(&board, &error))
        is_last = ends_within(sinks, PAUSE_MILLISECONDS);
    if (!ok)
        log_warning("TensorBoard gets no more from this launch: %s", error.message);
    tensorboard_close(&board);
    return NULL;
}

static void *feed_wandb(void *context) {
    const Sinks *sinks = context;
    Wandb wandb;
    Error error;
    char folder[64];
    held_folder_lend(sinks->folder->path, folder, sizeof folder);
    bool ok = wandb_open(&wandb, &sinks->run, folder, sinks->job, sinks->steps_done > 0, &error);
    for (bool goes_on = ok; goes_on;) {
        bool is_last = ends_within(sinks, PAUSE_MILLISECONDS);
        goes_on = wandb_catch_up(&wandb) && !is_last;
    }
    if (!ok || !wandb_finish(&wandb, &error))
        log_warning("Weights & Biases gets no more from this launch: %s", error.message);
    return NULL;
}

// The link opens the samples, so only the job's owner may read it.
static void note_link(const char *path, const char *url) {
    unlink(path);
    int note = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (note < 0)
        return;
    dprintf(note, "%s\n", url);
    close(note);
}

static void *serve(void *context) {
    const Sinks *sinks = context;
    const Job *job = sinks->job;
    Error error;
    Server *server = server_start(&sinks->run, job->log.address, job->log.port, &error);
    if (!server) {
        log_warning("there will be no page, and nothing for Prometheus: %s", error.message);
        return NULL;
    }
    char *path = path_join(sinks->run.folder, "logs/page.url");
    log_info("watch the run at %s", server_url(server));
    note_link(path, server_url(server));
    ends_within(sinks, FOR_EVER);
    if (held_folder_check(sinks->folder, &error))
        unlink(path);
    free(path);
    server_stop(server);
    return NULL;
}

void sinks_run(const Job *job, const HeldFolder *folder, int32_t steps_done, int ending) {
    Sinks sinks = {job, folder, run_view_create(folder->path, job->steps), steps_done, ending};
    struct {
        bool is_on;
        void *(*run)(void *sinks);
        pthread_t thread;
    } all[] = {
        {job->log.serve, serve}, {job->log.tensorboard, feed_tensorboard}, {job->log.wandb, feed_wandb}};
    for (size_t i = 0; i < LENGTH(all); i++) {
        if (all[i].is_on && pthread_create(&all[i].thread, NULL, all[i].run, &sinks) != 0) {
            log_warning("cannot start a thread to export metrics");
            all[i].is_on = false;
        }
    }
    for (size_t i = 0; i < LENGTH(all); i++)
        if (all[i].is_on)
            pthread_join(all[i].thread, NULL);
    run_view_free(&sinks.run);
}
