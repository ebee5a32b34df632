#include "orchestrator/supervisor/stop_requests.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

StopRequests stop_requests_create(double time_limit) {
    static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGUSR1, SIGPIPE};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        sigaddset(&signals, numbers[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) // as it is under nohup
        sigaddset(&signals, SIGHUP);
    signal(SIGCHLD, SIG_DFL); // if ignored, children would leave no status
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int descriptor = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (descriptor < 0)
        fatal("cannot watch for signals: %s", strerror(errno));
    return (StopRequests){descriptor, time_limit > 0 ? clock_now() + time_limit : INFINITY};
}

void stop_requests_raise(StopRequests *stops, Urgency urgency) {
    if (urgency > stops->urgency)
        stops->urgency = urgency;
}

static void take_signal(StopRequests *stops, int number) {
    const double echo = 1; // `timeout` and shells send one signal twice: to the process, and to its group
    bool can_insist = number == SIGINT || number == SIGTERM;
    if (number != stops->signal) {
        stops->signal = number;
        stops->signalled_at = clock_now();
        if (number == SIGINT)
            log_info("\nbaton: saving at the end of this step; Ctrl-C again stops without saving");
    }
    if (can_insist && clock_now() - stops->signalled_at > echo)
        stop_requests_raise(stops, URGENCY_AT_ONCE);
    stop_requests_raise(stops, URGENCY_PROMPT);
}

void stop_requests_update(StopRequests *stops) {
    for (struct signalfd_siginfo caught; read(stops->signals, &caught, sizeof caught) == sizeof caught;)
        if (caught.ssi_signo != SIGCHLD && caught.ssi_signo != SIGPIPE)
            take_signal(stops, (int)caught.ssi_signo);
    if (clock_now() >= stops->deadline)
        stop_requests_raise(stops, URGENCY_SAVE);
}
