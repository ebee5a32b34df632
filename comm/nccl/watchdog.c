#include "comm/nccl/watchdog.h"

#include "base/memory.h"
#include "comm/backoff.h"
#include "kernels/cuda/stream.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

// How many exchanges the host may be ahead of the device.
enum { SLOTS = 256 };

typedef struct {
    cudaEvent_t reached, over;
    bool *peers; // [size] who takes part
} Slot;

struct Watchdog {
    int gpu;
    int32_t *ranks, size;
    double time_limit;
    pthread_t thread;
    atomic_bool closing;

    pthread_mutex_t lock;          // over the rest
    Slot slots[SLOTS];             // exchange i has slot i % SLOTS
    int64_t retired, ended, begun; // counts of exchanges, in rising order
    void (*check)(void *context);
    void *context;
};

static bool has_happened(cudaEvent_t event) {
    cudaError_t status = cudaEventQuery(event);
    if (status == cudaErrorNotReady)
        return false;
    CUDA_CHECK(status);
    return true;
}

static void retire(Watchdog *watchdog) {
    while (watchdog->retired < watchdog->ended &&
           has_happened(watchdog->slots[watchdog->retired % SLOTS].over))
        watchdog->retired++;
}

// NCCL does not say which peer is late, so this names them all.
static void give_up(const Watchdog *watchdog, const Slot *slot) {
    char names[512] = "";
    for (int32_t peer = 0; peer < watchdog->size; peer++) {
        size_t used = strlen(names);
        if (slot->peers[peer])
            snprintf(names + used, sizeof names - used, "%s%d", used ? " or " : "", watchdog->ranks[peer]);
    }
    fatal_transient("waited %g s in NCCL for rank %s", watchdog->time_limit, names);
}

static void *watch(void *argument) {
    Watchdog *watchdog = argument;
    CUDA_CHECK(cudaSetDevice(watchdog->gpu));
    // Otherwise a query here would break a graph that the device's thread is capturing.
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    CUDA_CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    int64_t timed = -1;
    double deadline = 0;
    for (; !watchdog->closing; clock_sleep(0.1)) {
        pthread_mutex_lock(&watchdog->lock);
        retire(watchdog);
        if (watchdog->check && watchdog->retired < watchdog->begun)
            watchdog->check(watchdog->context);
        const Slot *oldest = &watchdog->slots[watchdog->retired % SLOTS];
        if (timed == watchdog->retired) {
            if (clock_now() > deadline)
                give_up(watchdog, oldest);
        } else if (watchdog->retired < watchdog->begun && has_happened(oldest->reached)) {
            timed = watchdog->retired;
            deadline = clock_now() + watchdog->time_limit;
        }
        pthread_mutex_unlock(&watchdog->lock);
    }
    return NULL;
}

static void sleep_until_at_most(Watchdog *watchdog, int64_t unfinished) {
    for (double began = clock_now();; clock_sleep(backoff_pause(began))) {
        pthread_mutex_lock(&watchdog->lock);
        if (watchdog->begun - watchdog->retired > unfinished)
            retire(watchdog);
        bool enough = watchdog->begun - watchdog->retired <= unfinished;
        pthread_mutex_unlock(&watchdog->lock);
        if (enough)
            return;
    }
}

// Only the group's thread changes `begun` and `ended`, and the watcher reads nothing past them.
void watchdog_begin(Watchdog *watchdog, cudaStream_t stream, const Transfer *transfers, int32_t count) {
    sleep_until_at_most(watchdog, SLOTS - 1);
    Slot *slot = &watchdog->slots[watchdog->begun % SLOTS];
    memset(slot->peers, 0, (size_t)watchdog->size * sizeof *slot->peers);
    for (int32_t i = 0; i < count; i++)
        if (transfers[i].bytes)
            slot->peers[transfers[i].peer] = true;
    CUDA_CHECK(cudaEventRecord(slot->reached, stream));
    pthread_mutex_lock(&watchdog->lock);
    watchdog->begun++;
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_end(Watchdog *watchdog, cudaStream_t stream) {
    CUDA_CHECK(cudaEventRecord(watchdog->slots[watchdog->ended % SLOTS].over, stream));
    pthread_mutex_lock(&watchdog->lock);
    watchdog->ended++;
    pthread_mutex_unlock(&watchdog->lock);
}

Watchdog *watchdog_open(const int32_t *ranks, int32_t size, double time_limit) {
    Watchdog *watchdog = NEW(Watchdog, 1);
    watchdog->ranks = memcpy(NEW(int32_t, size), ranks, (size_t)size * sizeof *ranks);
    watchdog->size = size;
    watchdog->time_limit = time_limit;
    CUDA_CHECK(cudaGetDevice(&watchdog->gpu));
    for (Slot *slot = watchdog->slots; slot < watchdog->slots + SLOTS; slot++) {
        CUDA_CHECK(cudaEventCreateWithFlags(&slot->reached, cudaEventDisableTiming));
        CUDA_CHECK(cudaEventCreateWithFlags(&slot->over, cudaEventDisableTiming));
        slot->peers = NEW(bool, size);
    }
    pthread_mutex_init(&watchdog->lock, NULL);
    if (pthread_create(&watchdog->thread, NULL, watch, watchdog) != 0)
        fatal("cannot start the thread that watches NCCL");
    return watchdog;
}

void watchdog_poll(Watchdog *watchdog, void (*check)(void *context), void *context) {
    pthread_mutex_lock(&watchdog->lock);
    watchdog->check = check;
    watchdog->context = context;
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_close(Watchdog *watchdog) {
    sleep_until_at_most(watchdog, 0);
    watchdog->closing = true;
    pthread_join(watchdog->thread, NULL);
    for (Slot *slot = watchdog->slots; slot < watchdog->slots + SLOTS; slot++) {
        CUDA_CHECK(cudaEventDestroy(slot->reached));
        CUDA_CHECK(cudaEventDestroy(slot->over));
        free(slot->peers);
    }
    pthread_mutex_destroy(&watchdog->lock);
    free(watchdog->ranks);
    free(watchdog);
}
