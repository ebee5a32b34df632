#include "orchestrator/supervisor/launcher.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "orchestrator/control/rank_events.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// What mpirun gets to end its ranks.
enum { GRACE_SECONDS = 5 };

// A killed mpirun leaves its shared memory behind, so that goes into a folder of the launcher's own.
static char *scratch_of(pid_t launcher) {
    struct stat namespace = {0}; // containers may share /dev/shm, and ids of processes repeat among them
    stat("/proc/self/ns/pid", &namespace);
    return string_format("/dev/shm/baton-%ju-%d", (uintmax_t) namespace.st_ino, (int)launcher);
}

// Ctrl-C must reach the child only through us: a second signal makes mpirun leave without its ranks. That
// puts it in the terminal's background, from where it must still be able to write.
static pid_t fork_dependant(void) {
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        fatal("cannot start mpirun: %s", strerror(errno));
    if (child > 0)
        return child;
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(EXIT_FAILED);
    return 0;
}

static pid_t start_mpirun(const Launch *launch, const char *scratch) {
    pid_t child = fork_dependant();
    if (child > 0)
        return child;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    mpirun_become(launch, scratch);
}

static void send_cause(const char *cause) {
    rank_event_send(EVENT_FAILED, json_pack("{s:s}", "cause", cause));
}

static int job_status(int wait_status) {
    int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
    if (status == EXIT_DONE || status == EXIT_FAILED || status == EXIT_BAD_INPUT || status == EXIT_STOPPED ||
        status == EXIT_FUTILE)
        return status;
    int number = status - EXIT_SIGNAL_BASE;
    bool is_signal = number > 0 && number < SIGRTMIN;
    Error error;
    if (is_signal)
        error_format(&error, "%s was ended by signal %d (%s)", WIFEXITED(wait_status) ? "a rank" : "mpirun",
                     number, strsignal(number));
    else
        error_format(&error, "mpirun failed with status %d; OMPI_MCA_orte_execute_quiet=0 lets it say why",
                     status);
    log_info("baton: %s", error.message);
    send_cause(error.message);
    return is_signal ? status : EXIT_FAILED;
}

// Slurm sends SIGTERM to the supervisor too, which then has the job save. Only the supervisor's own ends it.
static int await_signal(const sigset_t *signals, pid_t parent, bool is_ending) {
    siginfo_t caught;
    int number = sigtimedwait(signals, &caught, is_ending ? &(struct timespec){.tv_sec = 1} : NULL);
    bool is_warning =
        number == SIGTERM && mpirun_is_under_slurm() && caught.si_pid != parent && getppid() == parent;
    return is_warning ? 0 : number;
}

static int await_mpirun(pid_t mpirun, const sigset_t *signals) {
    int interruption = 0, wait_status;
    double deadline = INFINITY;
    pid_t parent = getppid();
    while (waitpid(mpirun, &wait_status, WNOHANG) != mpirun) {
        int number = await_signal(signals, parent, interruption);
        if (number == SIGUSR1)
            kill(mpirun, number);
        if ((number == SIGINT || number == SIGTERM) && !interruption) {
            interruption = number;
            deadline = clock_now() + GRACE_SECONDS;
            kill(mpirun, mpirun_is_under_slurm() ? SIGINT : number);
            kill(mpirun, SIGCONT);
        }
        if (clock_now() > deadline)
            kill(mpirun, SIGKILL);
    }
    return interruption ? EXIT_SIGNAL_BASE + interruption : job_status(wait_status);
}

// Only a process's own children can be waited for.
static bool is_child(pid_t process) {
    siginfo_t unused;
    return process > 0 && waitid(P_PID, (id_t)process, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// Whatever mpirun left behind is our child by now, and its own children will be once it is gone.
static void end_orphans(void) {
    for (bool found = true; found;) {
        found = false;
        DIR *processes = opendir("/proc");
        if (!processes)
            return;
        for (struct dirent *entry; (entry = readdir(processes));) {
            pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
            if (is_child(process) && kill(process, SIGKILL) == 0)
                found |= waitpid(process, NULL, 0) == process;
        }
        closedir(processes);
    }
}

// The environment workers of a rank that failed are flushing their files: see base/spawner.c.
static void await_orphans(void) {
    for (double deadline = clock_now() + 2; waitpid(-1, NULL, WNOHANG) >= 0 && clock_now() < deadline;)
        clock_sleep(0.005);
}

static void clean_up(pid_t launcher) {
    end_orphans();
    char *scratch = scratch_of(launcher);
    Error error;
    if (!path_remove(scratch, &error))
        log_warning("%s", error.message);
    free(scratch);
}

static sigset_t take_signals(void) {
    static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGUSR1, SIGPIPE, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        sigaddset(&signals, numbers[i]);
    signal(SIGCHLD, SIG_DFL); // if ignored, children would leave no status
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

int launcher_run(const Launch *launch) {
    REQUIRE(launch->ranks >= 1);
    sigset_t signals = take_signals();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    // Other hosts would not have the folder. There, Open MPI's daemons clean up.
    char *scratch = scratch_of(getpid());
    bool has_scratch = launch->hosts.count == 0 && mkdir(scratch, S_IRWXU) == 0;
    int status = await_mpirun(start_mpirun(launch, has_scratch ? scratch : NULL), &signals);
    free(scratch);
    await_orphans();
    clean_up(getpid());
    return status;
}

pid_t launcher_start(const Launch *launch, int output) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fflush(NULL);
    pid_t child = fork_dependant();
    if (child > 0)
        return child;
    dup2(output, STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1); // among them, locks that show the parent to be alive
    rank_events_open();
    fail_set_keeper(send_cause);
    fail_set_fatal_status(EXIT_FUTILE);
    _exit(launcher_run(launch));
}

bool launcher_has_ended(pid_t launcher) {
    siginfo_t child = {0};
    return waitid(P_PID, (id_t)launcher, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid != 0;
}

int launcher_finish(pid_t launcher) {
    int wait_status;
    if (TEMP_FAILURE_RETRY(waitpid(launcher, &wait_status, 0)) != launcher)
        return EXIT_FAILED;
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    clean_up(launcher);
    return EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}
