#include "orchestrator/monitor/monitor.h"

#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/monitor/sinks.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { NICENESS = 5, SECONDS_WHEN_STOPPED = 10 };

typedef struct {
    int32_t steps_done;
    char folder[PATH_MAX]; // the rank's hold on it
} Greeting;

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
    sinks_run(job, &folder, greeting.steps_done, socket);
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
