#include "orchestrator/supervisor/sentinel.h"

#include "base/clock.h"
#include "base/integers.h"
#include "orchestrator/supervisor/launcher.h"
#include "orchestrator/supervisor/notes.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { SHUTDOWN_SECONDS = 300 };

// It lasts as long as the process, since the very last call can hang.
static struct {
    pthread_mutex_t lock;
    int rank;
    double period, allowed, spent;
    const char *hint;
} sentinel = {PTHREAD_MUTEX_INITIALIZER};

double sentinel_period(const Job *job) {
    const double shortest = 0.25, longest = 5;
    return LARGER(shortest, SMALLER(SMALLER(job->timeout, job->startup_timeout) / 8, longest));
}

static void allow(double seconds, const char *hint) {
    pthread_mutex_lock(&sentinel.lock);
    sentinel.allowed = seconds;
    sentinel.spent = 0;
    sentinel.hint = hint;
    pthread_mutex_unlock(&sentinel.lock);
}

// It counts its own sleeps, so time for which the whole job was suspended does not count.
static void *keep_watch(void *unused) {
    for (;;) {
        notes_write(
            json_pack("{s:s, s:i, s:s}", "note", NOTE_ALIVE, "rank", sentinel.rank, "phase", fail_phase()));
        pthread_mutex_lock(&sentinel.lock);
        if (sentinel.spent > sentinel.allowed + sentinel.period)
            fatal_transient("not done after %g s%s", sentinel.allowed, sentinel.hint);
        sentinel.spent += sentinel.period;
        pthread_mutex_unlock(&sentinel.lock);
        clock_sleep(sentinel.period);
    }
    return unused;
}

void sentinel_start(const Job *job) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    sentinel.rank = rank ? (int)strtol(rank, NULL, 10) : 0;
    notes_open();
    if (notes_are_read())
        fail_set_fatal_status(EXIT_FUTILE);
    sentinel.period = sentinel_period(job);
    allow(job->startup_timeout, " (see the setting `startup_timeout`)");
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_watch, NULL) != 0 || pthread_detach(thread) != 0)
        fatal("cannot start a thread");
}

void sentinel_end_start_up(void) {
    allow(INFINITY, "");
}

void sentinel_begin_shutdown(int status) {
    allow(SHUTDOWN_SECONDS, "");
    notes_write(json_pack("{s:s, s:i}", "note", NOTE_ENDED, "status", status));
}
