#include "envs/worker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "envs/frame.h"
#include "envs/protocol.h"
#include "envs/serve.h"

enum { START_SECONDS = 60, MAX_REPLY_BYTES = 1 << 20 };

struct EnvWorker {
    Spawner *spawner;
    Child child;
    int32_t reward_count;
    Buffer setup; // kept for the processes that replace this one
    Buffer request;
    Frame reply;
};

static FrameStatus exchange(EnvWorker *worker, const Buffer *request, double timeout) {
    double deadline = clock_now() + timeout;
    FrameStatus status = frame_send(worker->child.socket, request, deadline);
    return status == FRAME_OK ? frame_receive(worker->child.socket, &worker->reply, MAX_REPLY_BYTES, deadline)
                              : status;
}

static void start_process(EnvWorker *worker) {
    Error error;
    if (!spawner_spawn(worker->spawner, env_serve, &worker->child, &error))
        fatal("environment worker: %s", error.message);
    if (exchange(worker, &worker->setup, START_SECONDS) != FRAME_OK ||
        !protocol_read_ready(&worker->reply.map.data))
        fatal("environment worker (process %d) died, or was not ready in %d s", (int)worker->child.pid,
              START_SECONDS);
}

EnvWorker *env_worker_start(Spawner *spawner, const RewardSpec *rewards, int32_t count,
                            const TaskSpec *task) {
    EnvWorker *worker = NEW(EnvWorker, 1);
    *worker = (EnvWorker){.spawner = spawner, .reward_count = count};
    protocol_write_setup(&worker->setup, rewards, count, task);
    start_process(worker);
    return worker;
}

void env_worker_stop(EnvWorker *worker) {
    spawner_kill(worker->spawner, &worker->child);
    buffer_free(&worker->setup);
    buffer_free(&worker->request);
    frame_free(&worker->reply);
    free(worker);
}

EnvOutcome env_worker_score(EnvWorker *worker, const Attempt *attempt, double timeout, double *values) {
    protocol_write_score(&worker->request, attempt);
    FrameStatus status = exchange(worker, &worker->request, timeout);
    if (status == FRAME_OK && protocol_read_scores(&worker->reply.map.data, values, worker->reward_count))
        return ENV_SCORED;
    for (int32_t i = 0; i < worker->reward_count; i++)
        values[i] = 0;
    spawner_kill(worker->spawner, &worker->child);
    start_process(worker);
    return status == FRAME_LATE ? ENV_TIMED_OUT : ENV_CRASHED;
}

pid_t env_worker_pid(const EnvWorker *worker) {
    return worker->child.pid;
}
