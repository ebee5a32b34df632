#include "orchestrator/worker/heartbeat.h"

#include "base/hashed_file.h"
#include "kernels/cpu/cpu.h"
#include "orchestrator/rpc/messages.h"
#include "trainer/scorer.h"

#include <stdio.h>
#include <time.h>

static bool stops_before_next_beat(HeartbeatThread *heartbeat) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += HEARTBEAT_SECONDS;
    return sem_clockwait(&heartbeat->stop, CLOCK_MONOTONIC, &deadline) == 0;
}

static void *beat(void *context) {
    HeartbeatThread *heartbeat = context;
    while (!stops_before_next_beat(heartbeat)) {
        int64_t progress = heartbeat->progress + scorer_passes + cpu_progress + hashing_progress;
        Message message = {MESSAGE_HEARTBEAT, .heartbeat = {progress}};
        snprintf(message.heartbeat.phase, sizeof message.heartbeat.phase, "%s", fail_phase());
        pthread_mutex_lock(&heartbeat->lock);
        message.heartbeat.gpu = gpu_gauge_read(heartbeat->gauge);
        pthread_mutex_unlock(&heartbeat->lock);
        message_send(heartbeat->link, controller_address, &message);
    }
    return NULL;
}

void heartbeat_start(HeartbeatThread *heartbeat, Link *link) {
    *heartbeat = (HeartbeatThread){.link = link, .lock = PTHREAD_MUTEX_INITIALIZER};
    REQUIRE(sem_init(&heartbeat->stop, 0, 0) == 0);
    if (pthread_create(&heartbeat->thread, NULL, beat, heartbeat) != 0)
        fatal("cannot start a thread");
}

void heartbeat_watch(HeartbeatThread *heartbeat, GpuGauge *gauge) {
    pthread_mutex_lock(&heartbeat->lock);
    gpu_gauge_close(heartbeat->gauge);
    heartbeat->gauge = gauge;
    pthread_mutex_unlock(&heartbeat->lock);
}

void heartbeat_stop(HeartbeatThread *heartbeat) {
    sem_post(&heartbeat->stop);
    pthread_join(heartbeat->thread, NULL);
    sem_destroy(&heartbeat->stop);
    gpu_gauge_close(heartbeat->gauge);
    pthread_mutex_destroy(&heartbeat->lock);
}
