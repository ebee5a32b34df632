#include "orchestrator/monitor/monitor.h"

#include "base/files.h"
#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/monitor/server.h"
#include "orchestrator/monitor/tensorboard.h"
#include "orchestrator/monitor/wandb.h"
#include "orchestrator/store/held_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NICENESS = 5, SECONDS_WHEN_STOPPED = 10 };

typedef struct {
    int32_t steps_done;
    char folder[PATH_MAX]; // the rank's hold on it
} Greeting;

typedef struct {
    const Job *job;
    RunView run;
    bool resumes;
    int ending; // can be read once the job has logged its last step
} Sinks;

static void *feed_tensorboard(void *context) {
    const Sinks *sinks = context;
    Error error;
    if (sinks->job->log.tensorboard && !tensorboard_follow(&sinks->run, sinks->ending, &error))
        log_warning("TensorBoard gets no more from this launch: %s", error.message);
    return NULL;
}

static void *feed_wandb(void *context) {
    const Sinks *sinks = context;
    Error error;
    if (sinks->job->log.wandb &&
        !wandb_follow(&sinks->run, sinks->job, sinks->resumes, sinks->ending, &error))
        log_warning("Weights & Biases gets no more from this launch: %s", error.message);
    return NULL;
}

// The link opens the samples, so only the job's owner may read it.
static void write_link(const char *path, const char *url) {
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    dprintf(file, "%s\n", url);
    close(file);
}

static void serve(const Sinks *sinks, const HeldFolder *folder) {
    Error error;
    Server *server = server_start(&sinks->run, sinks->job->log.address, sinks->job->log.port, &error);
    if (!server) {
        log_warning("there will be no page, and nothing for Prometheus: %s", error.message);
        return;
    }
    char *path = path_join(folder->path, "logs/page.url");
    log_info("watch the run at %s", server_url(server));
    write_link(path, server_url(server));
    (void)TEMP_FAILURE_RETRY(poll(&(struct pollfd){sinks->ending, POLLIN}, 1, -1));
    if (held_folder_check(folder, &error))
        unlink(path);
    free(path);
    server_stop(server);
}

// Each sink has a thread, so that none holds up another.
static void run_sinks(const Job *job, const HeldFolder *folder, bool resumes, int ending) {
    Sinks sinks = {job, run_view_create(folder->path, job->steps), resumes, ending};
    pthread_t tensorboard, wandb;
    if (pthread_create(&tensorboard, NULL, feed_tensorboard, &sinks) != 0 ||
        pthread_create(&wandb, NULL, feed_wandb, &sinks) != 0) {
        log_warning("cannot start a thread to export metrics");
        _exit(EXIT_FAILED);
    }
    if (job->log.serve)
        serve(&sinks, folder);
    pthread_join(tensorboard, NULL);
    pthread_join(wandb, NULL);
    run_view_free(&sinks.run);
}

// The rank sends a greeting, and at the end closes its side. The monitor then answers with a byte.
static int run_monitor(int socket, const void *job) {
    prctl(PR_SET_NAME, "baton-monitor");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    Greeting greeting;
    HeldFolder folder;
    Error error;
    if (recv(socket, &greeting, sizeof greeting, MSG_WAITALL) != sizeof greeting)
        return EXIT_FAILED;
    if (!held_folder_open(&folder, greeting.folder, &error))
        return log_bad_input(&error);
    run_sinks(job, &folder, greeting.steps_done > 0, socket);
    held_folder_close(&folder);
    return send(socket, "", 1, 0) == 1 ? EXIT_DONE : EXIT_FAILED;
}

void monitor_prepare(Monitor *monitor, const Job *job) {
    *monitor = (Monitor){job, spawner_start()};
}

void monitor_start(Monitor *monitor, int32_t steps_done) {
    Greeting greeting = {steps_done};
    held_folder_lend(monitor->job->output, greeting.folder, sizeof greeting.folder);
    Error error;
    if (spawner_spawn(monitor->spawner, run_monitor, monitor->job, &monitor->child, &error))
        send(monitor->child.socket, &greeting, sizeof greeting, MSG_NOSIGNAL);
    else
        log_warning("there will be no page, and metrics will not be exported: %s", error.message);
}

static void await_sinks(const Monitor *monitor, double seconds) {
    static const char remedy[] = "`metrics.jsonl` is whole, and running the job again exports it";
    int socket = monitor->child.socket;
    shutdown(socket, SHUT_WR);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){socket, POLLIN}, 1, (int)(1000 * seconds))) <= 0)
        log_warning("metrics were still being exported after %g s (see the setting `log.timeout`); %s",
                    seconds, remedy);
    else if (recv(socket, &(char){0}, 1, 0) != 1)
        log_warning("the process that exports metrics has died; %s", remedy);
    close(socket);
}

void monitor_stop(Monitor *monitor, bool is_job_done) {
    if (monitor->child.pid > 0) {
        double seconds = monitor->job->log.timeout;
        await_sinks(monitor, is_job_done ? seconds : SMALLER(seconds, SECONDS_WHEN_STOPPED));
    }
    if (monitor->spawner)
        spawner_stop(monitor->spawner);
    *monitor = (Monitor){0};
}
