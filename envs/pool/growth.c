#include "envs/pool/growth.h"

#include "base/integers.h"
#include "base/processes.h"

#include <math.h>
#include <poll.h>

static const double patience = 0.1;      // seconds that a call waits before it counts as held up
static const double long_call = 0.02;    // a worker that sleeps in a younger call may only be between two
static const double memory_share = 0.25; // of what is free, that one round of growth may take

int32_t growth_size(Pressure pressure) {
    bool only_waits = 2 * pressure.sleepers > pressure.size;
    int32_t size = only_waits ? 4 * pressure.size : SMALLER(2 * pressure.size, pressure.cores);
    size = SMALLER(size, SMALLER(pressure.most, pressure.size + pressure.backlog));
    return (int32_t)fmax(pressure.size, fmin(size, pressure.size + pressure.room));
}

static void note_queue(const CallQueue *queue, int32_t *backlog, double *oldest) {
    *backlog += queue->count;
    if (queue->first)
        *oldest = fmin(*oldest, queue->first->queued_at);
}

// Also gives the moment since which the first of them waits.
static int32_t count_backlog(const EnvService *service, double *oldest) {
    int32_t backlog = 0;
    *oldest = INFINITY;
    for (Lane lane = 0; lane < LANES; lane++) {
        note_queue(&service->waiting[lane], &backlog, oldest);
        for (size_t i = 0; i < service->workers.count; i++)
            note_queue(&service->workers.items[i]->waiting[lane], &backlog, oldest);
    }
    return backlog;
}

double growth_deadline(const EnvService *service) {
    if (service->size >= service->most || service_count_ready(service) < service->size)
        return INFINITY;
    double oldest;
    count_backlog(service, &oldest);
    return fmax(oldest + patience, service->next_growth);
}

// Call it after the look at /proc. On a busy host a worker also sleeps because its answer has not been read
// yet.
static bool is_in_long_call(const EnvWorker *worker, double now) {
    if (!wire_is_flushed(&worker->wire) || poll(&(struct pollfd){worker->wire.socket, POLLIN}, 1, 0) != 0)
        return false;
    for (Lane lane = 0; lane < LANES; lane++)
        if (worker->running[lane].first && now - worker->running[lane].first->sent_at > long_call)
            return true;
    return false;
}

void growth_consider(EnvService *service, int32_t cores, double now) {
    if (now < growth_deadline(service))
        return;
    double oldest, largest = 1;
    Pressure pressure = {service->size, service->most, cores, count_backlog(service, &oldest)};
    ProcessList processes = processes_list();
    for (size_t i = 0; i < service->workers.count; i++) {
        const EnvWorker *worker = service->workers.items[i];
        TreeUse use = processes_tree_use(&processes, worker->child.pid);
        pressure.sleepers += !use.is_running && is_in_long_call(worker, now);
        largest = fmax(largest, use.bytes);
    }
    free(processes.items);
    pressure.room = memory_share * processes_free_memory() / largest;
    int32_t size = growth_size(pressure);
    // A look reads all of /proc, so a fruitless one is not repeated soon.
    service->next_growth = now + (size > service->size ? patience : 5 * patience);
    service->size = size;
}
