#include "orchestrator/rpc/workers.h"

#include <stdio.h>
#include <string.h>

static void count_env_workers(Workers *workers, int32_t count) {
    workers->env_workers = count;
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        workers->environments[rank].pool.workers = outline_env_workers_on(count, rank, workers->ranks);
}

Workers workers_create(Link *link, const Job *job, const Outline *outline, const Placement *placement,
                       int32_t ranks) {
    Workers workers = {link, outline, placement, ranks, job->timeout, NEW(Party, ranks), NEW(Party, ranks)};
    count_env_workers(&workers, outline->env_workers);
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
                     &(Message){MESSAGE_RESIZE, .active = workers->environments[rank].pool.workers});
}

void workers_dismiss(Workers *workers, int status) {
    const Message quit = {MESSAGE_QUIT, .outcome = status};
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

// A rank's writer is watched with its worker, whose pulse counts for both.
static Party *party_at(const Workers *workers, Address address) {
    return &(address.kind == PARTY_ENVIRONMENTS ? workers->environments : workers->workers)[address.rank];
}

void workers_post(Workers *workers, Address to, const Message *request, int32_t answers) {
    Party *party = party_at(workers, to);
    if (party->owed == 0)
        party->progressed_at = workers_now(workers);
    party->owed += answers;
    party->is_writing |= request->kind == MESSAGE_SAVE || request->kind == MESSAGE_ASSEMBLE;
    message_send(workers->link, to, request);
}

void workers_ask(Workers *workers, Address to, const Message *request) {
    workers->awaited++;
    workers_post(workers, to, request, 1);
}

// Tells a rank that is paused or cut off from those that only wait for it.
static bool has_pulse(const Party *worker, double now) {
    return now - worker->heard_at < 2 * PULSE_SECONDS;
}

static bool is_stalled(const Party *party, double now, double limit) {
    return (party->owed > 0 || party->is_writing) && now - party->progressed_at > limit;
}

// A worker that still has a pulse may only be waiting for one that is at work.
static bool is_worker_stalled(const Workers *workers, const Party *worker, double now) {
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
        const Party *worker = &workers->workers[rank];
        // A silent rank may owe nothing itself, and still hold up its replica.
        bool is_silent = !has_pulse(worker, now);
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
    Party *party = party_at(workers, message->from);
    party->heard_at = workers_now(workers);
    if (message->kind == MESSAGE_PULSE) {
        message_send(workers->link, message->from, &(Message){MESSAGE_PULSE});
        snprintf(party->phase, sizeof party->phase, "%.*s", (int)message->phase.size,
                 (const char *)message->phase.data);
        party->gpu = (GpuReading){0};
        if (message->payload.size == sizeof party->gpu)
            memcpy(&party->gpu, message->payload.data, sizeof party->gpu);
        if (message->progress == party->progress)
            return;
        party->progress = message->progress;
        if (message->from.kind == PARTY_WORKER)
            workers->worked_at = workers_now(workers);
    }
    party->progressed_at = workers_now(workers);
    party->is_writing &= message->kind != MESSAGE_SAVED;
    if (message->kind == MESSAGE_RESULT)
        call_batch_add_report(&party->pool, message->payload.data, message->payload.size);
    party->owed -= message->kind != MESSAGE_PULSE && message->kind != MESSAGE_SAVED &&
                   message->kind != MESSAGE_TOOL_PROGRESS;
    REQUIRE(party->owed >= 0);
}

static void tell_listener(Workers *workers, Message *message) {
    for (size_t i = 0; i < workers->listeners.count; i++) {
        Listener listener = workers->listeners.items[i];
        if (listener.kind == message->kind && listener.hear(listener.context, message))
            return;
    }
    REQUIRE(message->kind == MESSAGE_PULSE);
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

void workers_ask_replica(Workers *workers, Role role, int32_t replica, const Message *request) {
    for (int32_t shard = 0; shard < mesh_shards(workers->placement->pools[role].mesh); shard++)
        workers_ask(workers, workers_shard(workers, role, replica, shard), request);
}

static Message await_answers(Workers *workers) {
    Message numbers = {MESSAGE_DONE};
    for (Message answer; workers_next(workers, &answer); message_free(&answer))
        if (answer.from.rank == workers->placement->pools[ROLE_TRAINER].ranks[0])
            numbers = (Message){MESSAGE_DONE, .gradient_norm = answer.gradient_norm,
                                .weights_hash = answer.weights_hash, .sent_bytes = answer.sent_bytes,
                                .least_bytes = answer.least_bytes};
    return numbers;
}

Message workers_call_trainers(Workers *workers, const Message *request) {
    for (int32_t replica = 0; replica < workers_replicas(workers, ROLE_TRAINER); replica++)
        workers_ask_replica(workers, ROLE_TRAINER, replica, request);
    return await_answers(workers);
}

Message workers_call_workers(Workers *workers, const Message *request) {
    for (int32_t rank = 0; rank < workers->placement->workers; rank++)
        workers_ask(workers, worker_address(rank), request);
    return await_answers(workers);
}
