#include "orchestrator/worker/pulse.h"

#include "base/hashed_file.h"
#include "kernels/cpu/cpu.h"
#include "orchestrator/rpc/messages.h"

#include <string.h>
#include <time.h>

static bool stops_before_next_beat(Pulse *pulse) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += PULSE_SECONDS;
    return sem_clockwait(&pulse->stop, CLOCK_MONOTONIC, &deadline) == 0;
}

static void *beat(void *context) {
    Pulse *pulse = context;
    while (!stops_before_next_beat(pulse)) {
        const char *phase = fail_phase();
        Message message = {MESSAGE_PULSE, .progress = pulse->progress + cpu_progress + hashing_progress,
                           .phase = {phase, strlen(phase)}};
        pthread_mutex_lock(&pulse->lock);
        GpuReading reading = gpu_gauge_read(pulse->gauge);
        pthread_mutex_unlock(&pulse->lock);
        if (reading.uuid[0])
            message.payload = (Bytes){&reading, sizeof reading};
        message_send(pulse->link, controller_address, &message);
    }
    return NULL;
}

void pulse_start(Pulse *pulse, Link *link) {
    *pulse = (Pulse){.link = link, .lock = PTHREAD_MUTEX_INITIALIZER};
    REQUIRE(sem_init(&pulse->stop, 0, 0) == 0);
    if (pthread_create(&pulse->thread, NULL, beat, pulse) != 0)
        fatal("cannot start a thread");
}

void pulse_watch(Pulse *pulse, GpuGauge *gauge) {
    pthread_mutex_lock(&pulse->lock);
    gpu_gauge_close(pulse->gauge);
    pulse->gauge = gauge;
    pthread_mutex_unlock(&pulse->lock);
}

void pulse_stop(Pulse *pulse) {
    sem_post(&pulse->stop);
    pthread_join(pulse->thread, NULL);
    sem_destroy(&pulse->stop);
    gpu_gauge_close(pulse->gauge);
    pthread_mutex_destroy(&pulse->lock);
}
