#include "orchestrator/supervisor/sentinel.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/memory.h"
#include "orchestrator/control/notes.h"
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

typedef enum { LIFE_START_UP, LIFE_WORK, LIFE_SHUTDOWN } Life;

// Memory that the two processes share, so that it outlasts the rank.
typedef struct {
    char phase[PHASE_BYTES];
    _Atomic Life life;
    _Atomic bool has_progressed; // since the sentinel last looked
    char folder[64];             // the rank's hold on the run's, once start-up is over
} Vitals;

typedef struct {
    const Job *job;
    pid_t process;
    int rank;
    Life life;
    bool is_paused;
    // These add up the sentinel's own sleeps, so time for which the whole job was suspended does not count.
    double seconds_in_life, seconds_paused;
} Ward;

static Vitals *vitals;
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

static void follow_process(Ward *ward) {
    for (int status; waitpid(ward->process, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0;) {
        if (WIFEXITED(status))
            _exit(WEXITSTATUS(status));
        if (WIFSIGNALED(status))
            fatal_transient("ended by signal %d (%s)%s", WTERMSIG(status), strsignal(WTERMSIG(status)),
                            WTERMSIG(status) == SIGKILL ? ", which may mean that its host ran out of memory"
                                                        : "");
        ward->is_paused = WIFSTOPPED(status);
        ward->seconds_paused = 0;
    }
}

static void check_deadlines(Ward *ward, double seconds) {
    const Job *job = ward->job;
    ward->seconds_paused += ward->is_paused ? seconds : 0;
    ward->seconds_in_life = ward->life == vitals->life ? ward->seconds_in_life + seconds : 0;
    if (ward->life == LIFE_START_UP && vitals->life == LIFE_WORK)
        failure_log_hold(vitals->folder);
    ward->life = vitals->life;
    if (atomic_exchange(&vitals->has_progressed, false))
        ward->seconds_in_life = 0;
    if (ward->seconds_paused > job->timeout)
        fatal_transient("paused for %g s (see the setting `timeout`)", job->timeout);
    if (ward->life == LIFE_START_UP && ward->seconds_in_life > job->startup_timeout)
        fatal_transient("not done after %g s (see the setting `startup_timeout`)", job->startup_timeout);
    if (ward->life == LIFE_SHUTDOWN && ward->seconds_in_life > SHUTDOWN_SECONDS)
        fatal_transient("not done after %d s", SHUTDOWN_SECONDS);
}

// mpirun sends it to end a job that has failed. From anyone else it is a scheduler's warning, with time to
// save.
static void take_sigterm(const Ward *ward, const siginfo_t *caught) {
    pid_t sender = caught->si_code == SI_QUEUE ? caught->si_value.sival_int : caught->si_pid;
    if (getenv("OMPI_COMM_WORLD_RANK") && sender == getppid())
        _exit(EXIT_SIGNAL_BASE + SIGTERM);
    notes_write(json_pack("{s:s}", "note", NOTE_WARNED));
    if (vitals->life == LIFE_START_UP && !notes_are_read())
        _exit(EXIT_STOPPED);
    kill(ward->process, SIGUSR1);
}

__attribute__((noreturn)) static void keep_watch(Ward *ward, const sigset_t *signals) {
    double period = sentinel_period(ward->job);
    struct timespec nap = {(time_t)period, (long)((period - (double)(time_t)period) * 1e9)};
    fail_set_rank(ward->rank);
    fail_set_phase(vitals->phase);
    for (;;) {
        char phase[PHASE_BYTES] = "";
        memcpy(phase, vitals->phase, sizeof phase - 1);
        notes_write(json_pack("{s:s, s:i, s:s}", "note", NOTE_ALIVE, "rank", ward->rank, "phase", phase));
        siginfo_t caught;
        int number = sigtimedwait(signals, &caught, &nap);
        double slept = number < 0 && errno == EAGAIN ? period : 0;
        if (number == SIGUSR1) // not every launcher signals the whole process group
            kill(ward->process, number);
        if (number == SIGTERM)
            take_sigterm(ward, &caught);
        follow_process(ward);
        check_deadlines(ward, slept);
    }
}

// It has a name, by which tools can find a rank's phase under /proc.
static Vitals *share_vitals(void) {
    int memory = memfd_create("baton-vitals", MFD_CLOEXEC);
    void *shared = memory < 0 || ftruncate(memory, sizeof(Vitals)) != 0
                       ? MAP_FAILED
                       : mmap(NULL, sizeof(Vitals), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (shared == MAP_FAILED)
        fatal("cannot share memory with a rank: %s", strerror(errno));
    return shared;
}

static void stop_mirroring(void) {
    fail_mirror_phase(NULL);
}

void sentinel_start(const Job *job) {
    rank_job = job;
    vitals = share_vitals();
    snprintf(vitals->phase, sizeof vitals->phase, "%s", fail_phase());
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
        keep_watch(&(Ward){job, process, launched_rank()}, &signals);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != sentinel)
        _exit(EXIT_FAILED);
    sigaddset(&usual, SIGTERM);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    fail_mirror_phase(vitals->phase);
    pthread_atfork(NULL, NULL, stop_mirroring);
    if (notes_are_read())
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
    vitals->has_progressed = true;
}

void sentinel_end_start_up(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, pass_on_sigterm, NULL) == 0)
        pthread_detach(thread);
    failure_log_hold(rank_job->output);
    held_folder_lend(rank_job->output, vitals->folder, sizeof vitals->folder);
    vitals->life = LIFE_WORK;
    kill(getppid(), SIGCHLD); // wakes the sentinel
}

void sentinel_begin_shutdown(int status) {
    if (vitals) // a job that could not be read has no sentinel
        vitals->life = LIFE_SHUTDOWN;
    notes_write(json_pack("{s:s, s:i}", "note", NOTE_ENDED, "status", status));
}
