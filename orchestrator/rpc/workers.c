#include "orchestrator/rpc/workers.h"

#include <stdio.h>
#include <string.h>

static void count_env_workers(Workers *workers, int32_t count) {
    workers->env_workers = count;
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        workers->environments[rank].pool.workers = job_sizes_env_workers_on(count, rank, workers->ranks);
}

Workers workers_create(Link *link, const Job *job, const JobSizes *sizes, const Placement *placement,
                       int32_t ranks) {
    Workers workers = {
        link, sizes, placement, .ranks = ranks, job->timeout, NEW(Peer, ranks), NEW(Peer, ranks)};
    count_env_workers(&workers, sizes->env_workers);
    return workers;
}

static Address worker_address(int32_t rank) {
    return (Address){PARTY_WORKER, rank};
}

Address workers_environment(const Workers *workers, int64_t number) {
    return (Address){PARTY_ENVIRONMENTS, (int32_t)(number % workers->env_workers % workers->ranks)};
}

void workers_resize_environments(Workers *workers, int32_t count) {
    count_env_workers(workers, count);
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        message_send(workers->link, (Address){PARTY_ENVIRONMENTS, rank},
                     &(Message){MESSAGE_RESIZE, .resize = {workers->environments[rank].pool.workers}});
}

void workers_dismiss(Workers *workers, int status) {
    const Message quit = {MESSAGE_QUIT, .quit = {status}};
    message_send(workers->link, operator_address, &quit);
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        message_send(workers->link, worker_address(rank), &quit);
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        message_send(workers->link, (Address){PARTY_ENVIRONMENTS, rank}, &quit);
    free(workers->workers);
    free(workers->environments);
    free(workers->listeners.items);
}

void workers_listen(Workers *workers, Listener listener) {
    PUSH(&workers->listeners, listener);
}

// A rank's writer is watched with its worker, whose heartbeat counts for both.
static Peer *peer_at(const Workers *workers, Address address) {
    return &(address.kind == PARTY_ENVIRONMENTS ? workers->environments : workers->workers)[address.rank];
}

void workers_post(Workers *workers, Address to, const Message *request, int32_t answers) {
    Peer *peer = peer_at(workers, to);
    if (peer->owed == 0)
        peer->progressed_at = workers_now(workers);
    peer->owed += answers;
    peer->is_writing |= request->kind == MESSAGE_SAVE || request->kind == MESSAGE_ASSEMBLE;
    message_send(workers->link, to, request);
}

void workers_post_replica(Workers *workers, int32_t replica, const Message *request, int32_t answers) {
    for (int32_t shard = 0; shard < mesh_shards(workers->placement->pools[request->role].mesh); shard++)
        workers_post(workers, workers_shard(workers, request->role, replica, shard), request,
                     shard == 0 ? answers : 0);
}

void workers_ask(Workers *workers, Address to, const Message *request) {
    workers->awaited++;
    workers_post(workers, to, request, 1);
}

// Tells a rank that is paused or cut off from those that only wait for it.
static bool has_heartbeat(const Peer *worker, double now) {
    return now - worker->heard_at < 2 * HEARTBEAT_SECONDS;
}

static bool is_stalled(const Peer *peer, double now, double limit) {
    return (peer->owed > 0 || peer->is_writing) && now - peer->progressed_at > limit;
}

// A worker that still has a heartbeat may only be waiting for one that is at work.
static bool is_worker_stalled(const Workers *workers, const Peer *worker, double now) {
    return is_stalled(worker, now, workers->time_limit) &&
           now - SMALLER(workers->worked_at, worker->heard_at) > workers->time_limit;
}

// A GPU that waits for a peer draws little power, and one that is slow draws much.
static void describe_gpus(const Workers *workers, Buffer *out) {
    for (int32_t rank = 0; rank < workers->ranks; rank++) {
        if (!workers->workers[rank].gpu.uuid[0])
            continue;
        buffer_format(out, "%s\n  rank %d: ",
                      out->size ? "" : "each GPU's power draw and memory, when last heard of:", rank);
        gpu_reading_describe(&workers->workers[rank].gpu, out);
    }
}

static void check_progress(const Workers *workers) {
    double now = workers_now(workers);
    bool any = false;
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        any |= is_worker_stalled(workers, &workers->workers[rank], now) ||
               is_stalled(&workers->environments[rank], now, workers->time_limit);
    if (!any)
        return;
    Buffer stuck = {0};
    for (int32_t rank = 0; rank < workers->ranks; rank++) {
        const Peer *worker = &workers->workers[rank];
        // A silent rank may owe nothing itself, and still hold up its replica.
        bool is_silent = !has_heartbeat(worker, now);
        if (is_silent || is_stalled(worker, now, workers->time_limit))
            buffer_format(&stuck, "; rank %d, %s in %s%s", rank,
                          is_silent ? "silent, and last seen" : "still",
                          worker->phase[0] ? worker->phase : "start-up",
                          worker->is_writing ? " and writing a checkpoint" : "");
        if (is_stalled(&workers->environments[rank], now, workers->time_limit))
            buffer_format(&stuck, "; the environments of rank %d", rank);
    }
    // A list of many GPUs would not fit into the one line.
    Buffer gpus = {0};
    describe_gpus(workers, &gpus);
    if (gpus.size > 0)
        fprintf(stderr, "baton: %s\n", gpus.data);
    fatal_transient("no progress for %g s (see the setting `timeout`) from%s", workers->time_limit,
                    stuck.data + 1);
}

static void note_message(Workers *workers, const Message *message) {
    Peer *peer = peer_at(workers, message->from);
    peer->heard_at = workers_now(workers);
    if (message->kind == MESSAGE_HEARTBEAT) {
        message_send(workers->link, message->from, &(Message){MESSAGE_HEARTBEAT});
        memcpy(peer->phase, message->heartbeat.phase, sizeof peer->phase);
        peer->gpu = message->heartbeat.gpu;
        if (message->heartbeat.progress == peer->progress)
            return;
        peer->progress = message->heartbeat.progress;
        if (message->from.kind == PARTY_WORKER)
            workers->worked_at = workers_now(workers);
    }
    peer->progressed_at = workers_now(workers);
    peer->is_writing &= message->kind != MESSAGE_SAVED;
    if (message->kind == MESSAGE_RESULT)
        call_batch_add_report(&peer->pool, message->payload.data, message->payload.size);
    peer->owed -= message->kind != MESSAGE_HEARTBEAT && message->kind != MESSAGE_SAVED &&
                  message->kind != MESSAGE_TOOL_PROGRESS;
    REQUIRE(peer->owed >= 0);
}

static void tell_listener(Workers *workers, Message *message) {
    for (size_t i = 0; i < workers->listeners.count; i++) {
        Listener listener = workers->listeners.items[i];
        if (listener.kind == message->kind && listener.hear(listener.context, message))
            return;
    }
    REQUIRE(message->kind == MESSAGE_HEARTBEAT);
}

// True if what came is an answer to workers_ask.
static bool receive(Workers *workers, Message *message) {
    const double check_every = 1;
    if (workers_now(workers) >= workers->next_check) {
        check_progress(workers);
        workers->next_check = workers_now(workers) + check_every;
    }
    if (!message_receive(workers->link, workers->next_check, message))
        return false;
    if (message->from.kind != PARTY_OPERATOR)
        note_message(workers, message);
    if (message->kind == MESSAGE_DONE) {
        workers->awaited--;
        return true;
    }
    tell_listener(workers, message);
    message_free(message);
    return false;
}

void workers_pump(Workers *workers) {
    Message message;
    REQUIRE(!receive(workers, &message));
}

bool workers_next(Workers *workers, Message *message) {
    while (workers->awaited > 0)
        if (receive(workers, message))
            return true;
    return false;
}

void workers_ask_replica(Workers *workers, int32_t replica, const Message *request) {
    for (int32_t shard = 0; shard < mesh_shards(workers->placement->pools[request->role].mesh); shard++)
        workers_ask(workers, workers_shard(workers, request->role, replica, shard), request);
}

void workers_ask_role(Workers *workers, const Message *request) {
    for (int32_t replica = 0; replica < workers_replicas(workers, request->role); replica++)
        workers_ask_replica(workers, replica, request);
}

void workers_ask_ranks(Workers *workers, int32_t count, const Message *request) {
    for (int32_t rank = 0; rank < count; rank++)
        workers_ask(workers, worker_address(rank), request);
}

Message workers_wait(Workers *workers, Error *error) {
    Message kept = {MESSAGE_DONE};
    bool failed = false;
    for (Message answer; workers_next(workers, &answer);) {
        if (answer.failed && !failed)
            error_format(error, "%s", message_error(&answer));
        failed |= answer.failed;
        message_free(&answer);
        if (answer.from.rank == workers->placement->pools[ROLE_TRAINER].ranks[0])
            kept = answer;
    }
    kept.failed = failed;
    return kept;
}
