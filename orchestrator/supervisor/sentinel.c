#include "orchestrator/supervisor/sentinel.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/memory.h"
#include "orchestrator/control/rank_events.h"
#include "orchestrator/store/failure_log.h"
#include "orchestrator/store/held_folder.h"
#include "orchestrator/supervisor/launcher.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHUTDOWN_SECONDS = 300 };

typedef enum { STAGE_START_UP, STAGE_WORK, STAGE_SHUTDOWN } Stage;

// Memory that the two processes share, so that it outlasts the rank.
typedef struct {
    char phase[PHASE_BYTES];
    _Atomic Stage stage;
    _Atomic bool has_progressed; // since the sentinel last looked
    char folder[64];             // the rank's hold on the run's, once start-up is over
} RankState;

typedef struct {
    const Job *job;
    pid_t process;
    int rank;
    Stage stage;
    bool is_paused;
    // These add up the sentinel's own sleeps, so time for which the whole job was suspended does not count.
    double seconds_in_stage, seconds_paused;
} Watched;

static RankState *state;
static const Job *rank_job;

double sentinel_period(const Job *job) {
    const double shortest = 0.25, longest = 5;
    return LARGER(shortest, SMALLER(SMALLER(job->timeout, job->startup_timeout) / 8, longest));
}

static int launched_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank)
            return (int)strtol(rank, NULL, 10);
    }
    return 0;
}

static void follow_process(Watched *watched) {
    for (int status; waitpid(watched->process, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0;) {
        if (WIFEXITED(status))
            _exit(WEXITSTATUS(status));
        if (WIFSIGNALED(status))
            fatal_transient("ended by signal %d (%s)%s", WTERMSIG(status), strsignal(WTERMSIG(status)),
                            WTERMSIG(status) == SIGKILL ? ", which may mean that its host ran out of memory"
                                                        : "");
        watched->is_paused = WIFSTOPPED(status);
        watched->seconds_paused = 0;
    }
}

static void check_deadlines(Watched *watched, double seconds) {
    const Job *job = watched->job;
    watched->seconds_paused += watched->is_paused ? seconds : 0;
    watched->seconds_in_stage = watched->stage == state->stage ? watched->seconds_in_stage + seconds : 0;
    if (watched->stage == STAGE_START_UP && state->stage == STAGE_WORK)
        failure_log_hold(state->folder);
    watched->stage = state->stage;
    if (atomic_exchange(&state->has_progressed, false))
        watched->seconds_in_stage = 0;
    if (watched->seconds_paused > job->timeout)
        fatal_transient("paused for %g s (see the setting `timeout`)", job->timeout);
    if (watched->stage == STAGE_START_UP && watched->seconds_in_stage > job->startup_timeout)
        fatal_transient("not done after %g s (see the setting `startup_timeout`)", job->startup_timeout);
    if (watched->stage == STAGE_SHUTDOWN && watched->seconds_in_stage > SHUTDOWN_SECONDS)
        fatal_transient("not done after %d s", SHUTDOWN_SECONDS);
}

// mpirun sends it to end a job that has failed. From anyone else it is a scheduler's warning, with time to
// save.
static void take_sigterm(const Watched *watched, const siginfo_t *caught) {
    pid_t sender = caught->si_code == SI_QUEUE ? caught->si_value.sival_int : caught->si_pid;
    if (getenv("OMPI_COMM_WORLD_RANK") && sender == getppid())
        _exit(EXIT_SIGNAL_BASE + SIGTERM);
    rank_event_send(EVENT_SIGTERM, json_object());
    if (state->stage == STAGE_START_UP && !rank_is_supervised())
        _exit(EXIT_STOPPED);
    kill(watched->process, SIGUSR1);
}

__attribute__((noreturn)) static void keep_watch(Watched *watched, const sigset_t *signals) {
    double period = sentinel_period(watched->job);
    struct timespec nap = {(time_t)period, (long)((period - (double)(time_t)period) * 1e9)};
    fail_set_rank(watched->rank);
    fail_set_phase(state->phase);
    for (;;) {
        char phase[PHASE_BYTES] = "";
        memcpy(phase, state->phase, sizeof phase - 1);
        rank_event_send(EVENT_HEARTBEAT, json_pack("{s:i, s:s}", "rank", watched->rank, "phase", phase));
        siginfo_t caught;
        int number = sigtimedwait(signals, &caught, &nap);
        double slept = number < 0 && errno == EAGAIN ? period : 0;
        if (number == SIGUSR1) // not every launcher signals the whole process group
            kill(watched->process, number);
        if (number == SIGTERM)
            take_sigterm(watched, &caught);
        follow_process(watched);
        check_deadlines(watched, slept);
    }
}

// It has a name, by which tools can find a rank's phase under /proc.
static RankState *share_state(void) {
    int memory = memfd_create("baton-vitals", MFD_CLOEXEC);
    void *shared = memory < 0 || ftruncate(memory, sizeof(RankState)) != 0
                       ? MAP_FAILED
                       : mmap(NULL, sizeof(RankState), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (shared == MAP_FAILED)
        fatal("cannot share memory with a rank: %s", strerror(errno));
    return shared;
}

static void stop_mirroring(void) {
    fail_mirror_phase(NULL);
}

void sentinel_start(const Job *job) {
    rank_job = job;
    state = share_state();
    snprintf(state->phase, sizeof state->phase, "%s", fail_phase());
    sigset_t signals, usual;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGTERM);
    signal(SIGCHLD, SIG_DFL); // if ignored, the rank would leave no status
    sigprocmask(SIG_BLOCK, &signals, &usual);
    fflush(NULL);
    pid_t sentinel = getpid(), process = fork();
    if (process < 0)
        fatal("cannot start a process: %s", strerror(errno));
    if (process > 0)
        keep_watch(&(Watched){job, process, launched_rank()}, &signals);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != sentinel)
        _exit(EXIT_FAILED);
    sigaddset(&usual, SIGTERM);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    fail_mirror_phase(state->phase);
    pthread_atfork(NULL, NULL, stop_mirroring);
    if (rank_is_supervised())
        fail_set_fatal_status(EXIT_FUTILE);
}

// `baton status` gives users the rank's pid, and not its sentinel's.
static void *pass_on_sigterm(void *unused) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    for (siginfo_t caught;;)
        if (sigwaitinfo(&signals, &caught) == SIGTERM)
            sigqueue(getppid(), SIGTERM, (union sigval){.sival_int = caught.si_pid});
    return unused;
}

void sentinel_note_progress(void) {
    state->has_progressed = true;
}

void sentinel_end_start_up(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, pass_on_sigterm, NULL) == 0)
        pthread_detach(thread);
    failure_log_hold(rank_job->output);
    held_folder_lend(rank_job->output, state->folder, sizeof state->folder);
    state->stage = STAGE_WORK;
    kill(getppid(), SIGCHLD); // wakes the sentinel
}

void sentinel_begin_shutdown(int status) {
    if (state) // a job that could not be read has no sentinel
        state->stage = STAGE_SHUTDOWN;
    rank_event_send(EVENT_ENDED, json_pack("{s:i}", "status", status));
}
