#include "orchestrator/launcher.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// As in a shell, a status above this stands for a signal.
enum { EXIT_SIGNAL_BASE = 128 };
// What mpirun gets to end its ranks.
enum { GRACE_SECONDS = 10 };

// Settings go through the environment, where Open MPI 5 ignores the names that it has dropped and
// the user's own values win.
static void set_defaults(void) {
    static const char *const defaults[][2] = {
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_mpi_yield_when_idle", "1"},
        // A rank that fails says why itself. Open MPI 5 adds its own notice all the same.
        {"OMPI_MCA_orte_execute_quiet", "1"},
        {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
        // One host needs only shared memory and loopback: no fabric, no ssh, no survey of devices.
        {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_btl", "self,vader"},
        {"OMPI_MCA_osc", "sm"},
        {"OMPI_MCA_coll", "^hcoll,ucc"},
        {"OMPI_MCA_oob_tcp_if_include", "lo"}, // given the same setting, Open MPI 5 would refuse to start
        {"OMPI_MCA_plm_rsh_agent", "false"},
        {"HWLOC_COMPONENTS", "-gl,-opencl,-cuda,-nvml,-rsmi,-levelzero"},
    };
    for (size_t i = 0; i < LENGTH(defaults); i++)
        setenv(defaults[i][0], defaults[i][1], false);
    if (isatty(STDERR_FILENO))
        setenv("BATON_TERMINAL", "1", true);
}

__attribute__((noreturn)) static void become_mpirun(int ranks, int argc, char **argv) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        fatal("cannot find this program's own file: %s", strerror(errno));
    char *count = string_format("%d", ranks), *slots = string_format("localhost:%d", ranks);
    char *options[] = {"mpirun",          "-n",      count,  "--host", slots, "--bind-to", "none",
                       "--oversubscribe", "--stdin", "none", program};
    char **command = NEW(char *, LENGTH(options) + (size_t)argc);
    memcpy(command, options, sizeof options);
    memcpy(command + LENGTH(options), argv + 1, (size_t)(argc - 1) * sizeof *argv);
    set_defaults();
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing > STDIN_FILENO)
        dup2(nothing, STDIN_FILENO);
    execvp(command[0], command);
    fatal("cannot start mpirun: %s. It comes with Open MPI (the package openmpi-bin)", strerror(errno));
}

static pid_t start_mpirun(int ranks, int argc, char **argv, const sigset_t *usual_mask) {
    pid_t launcher = getpid(), child = fork();
    if (child < 0)
        fatal("cannot start mpirun: %s", strerror(errno));
    if (child > 0)
        return child;
    // A second signal makes mpirun leave without its ranks, so Ctrl-C must reach it only through us.
    // That puts it in the terminal's background, from where it must still be able to write.
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != launcher)
        _exit(EXIT_FAILED);
    sigprocmask(SIG_SETMASK, usual_mask, NULL);
    become_mpirun(ranks, argc, argv);
}

static int job_status(int wait_status) {
    int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
    if (status == EXIT_DONE || status == EXIT_FAILED || status == EXIT_BAD_INPUT || status == EXIT_STOPPED)
        return status;
    int cause = status - EXIT_SIGNAL_BASE;
    if (cause > 0 && cause < SIGRTMIN)
        log_info("baton: %s was ended by signal %d (%s)", WIFEXITED(wait_status) ? "a rank" : "mpirun", cause,
                 strsignal(cause));
    else
        log_info("baton: mpirun failed with status %d; OMPI_MCA_orte_execute_quiet=0 lets it say why",
                 status);
    return EXIT_FAILED;
}

static int supervise(pid_t mpirun, const sigset_t *signals) {
    int interruption = 0, wait_status;
    double deadline = INFINITY;
    while (waitpid(mpirun, &wait_status, WNOHANG) != mpirun) {
        int number = sigtimedwait(signals, NULL, interruption ? &(struct timespec){.tv_sec = 1} : NULL);
        if (number > 0 && number != SIGCHLD && !interruption) {
            interruption = number;
            deadline = clock_now() + GRACE_SECONDS;
            kill(mpirun, number);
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

static sigset_t watched_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

int launcher_run(int ranks, int argc, char **argv) {
    REQUIRE(ranks >= 1 && argc >= 1);
    sigset_t signals = watched_signals(), usual_mask;
    signal(SIGCHLD, SIG_DFL); // if ignored, children would leave no status
    sigprocmask(SIG_BLOCK, &signals, &usual_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = supervise(start_mpirun(ranks, argc, argv, &usual_mask), &signals);
    end_orphans();
    sigprocmask(SIG_SETMASK, &usual_mask, NULL);
    return status;
}
