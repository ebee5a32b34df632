#include "orchestrator/rpc/crew.h"

#include <stdio.h>
#include <string.h>

static void count_env_workers(Crew *crew, int32_t workers) {
    crew->env_workers = workers;
    for (int32_t rank = 0; rank < crew->ranks; rank++)
        crew->environments[rank].pool.workers = outline_env_workers_on(workers, rank, crew->ranks);
}

Crew crew_create(Link *link, const Job *job, const Outline *outline, const Placement *placement,
                 int32_t ranks) {
    Crew crew = {link, outline, placement, ranks, job->timeout, NEW(Party, ranks), NEW(Party, ranks)};
    count_env_workers(&crew, outline->env_workers);
    return crew;
}

static Address worker_address(int32_t rank) {
    return (Address){PARTY_WORKER, rank};
}

Address crew_environment(const Crew *crew, int64_t number) {
    return (Address){PARTY_ENVIRONMENTS, (int32_t)(number % crew->env_workers % crew->ranks)};
}

void crew_resize_environments(Crew *crew, int32_t workers) {
    count_env_workers(crew, workers);
    for (int32_t rank = 0; rank < crew->ranks; rank++)
        message_send(crew->link, (Address){PARTY_ENVIRONMENTS, rank},
                     &(Message){MESSAGE_RESIZE, .active = crew->environments[rank].pool.workers});
}

void crew_dismiss(Crew *crew, int status) {
    const Message quit = {MESSAGE_QUIT, .outcome = status};
    message_send(crew->link, operator_address, &quit);
    for (int32_t rank = 0; rank < crew->ranks; rank++)
        message_send(crew->link, worker_address(rank), &quit);
    for (int32_t rank = 0; rank < crew->ranks; rank++)
        message_send(crew->link, (Address){PARTY_ENVIRONMENTS, rank}, &quit);
    free(crew->workers);
    free(crew->environments);
    free(crew->listeners.items);
}

void crew_listen(Crew *crew, Listener listener) {
    PUSH(&crew->listeners, listener);
}

// A rank's writer is watched with its worker, whose pulse counts for both.
static Party *party_at(const Crew *crew, Address address) {
    return &(address.kind == PARTY_ENVIRONMENTS ? crew->environments : crew->workers)[address.rank];
}

void crew_post(Crew *crew, Address to, const Message *request, int32_t answers) {
    Party *party = party_at(crew, to);
    if (party->owed == 0)
        party->progressed_at = crew_now(crew);
    party->owed += answers;
    party->is_writing |= request->kind == MESSAGE_SAVE || request->kind == MESSAGE_ASSEMBLE;
    message_send(crew->link, to, request);
}

void crew_ask(Crew *crew, Address to, const Message *request) {
    crew->awaited++;
    crew_post(crew, to, request, 1);
}

// Tells a rank that is paused or cut off from those that only wait for it.
static bool has_pulse(const Party *worker, double now) {
    return now - worker->heard_at < 2 * PULSE_SECONDS;
}

static bool is_stalled(const Party *party, double now, double limit) {
    return (party->owed > 0 || party->is_writing) && now - party->progressed_at > limit;
}

// A worker that still has a pulse may only be waiting for one that is at work.
static bool is_worker_stalled(const Crew *crew, const Party *worker, double now) {
    return is_stalled(worker, now, crew->time_limit) &&
           now - SMALLER(crew->worked_at, worker->heard_at) > crew->time_limit;
}

// A GPU that waits for a peer draws little power, and one that is slow draws much.
static void describe_gpus(const Crew *crew, Buffer *out) {
    for (int32_t rank = 0; rank < crew->ranks; rank++) {
        if (!crew->workers[rank].gpu.uuid[0])
            continue;
        buffer_format(out, "%s\n  rank %d: ",
                      out->size ? "" : "each GPU's power draw and memory, when last heard of:", rank);
        gpu_reading_describe(&crew->workers[rank].gpu, out);
    }
}

static void check_progress(const Crew *crew) {
    double now = crew_now(crew);
    bool any = false;
    for (int32_t rank = 0; rank < crew->ranks; rank++)
        any |= is_worker_stalled(crew, &crew->workers[rank], now) ||
               is_stalled(&crew->environments[rank], now, crew->time_limit);
    if (!any)
        return;
    Buffer stuck = {0};
    for (int32_t rank = 0; rank < crew->ranks; rank++) {
        const Party *worker = &crew->workers[rank];
        // A silent rank may owe nothing itself, and still hold up its replica.
        bool is_silent = !has_pulse(worker, now);
        if (is_silent || is_stalled(worker, now, crew->time_limit))
            buffer_format(&stuck, "; rank %d, %s in %s%s", rank,
                          is_silent ? "silent, and last seen" : "still",
                          worker->phase[0] ? worker->phase : "start-up",
                          worker->is_writing ? " and writing a checkpoint" : "");
        if (is_stalled(&crew->environments[rank], now, crew->time_limit))
            buffer_format(&stuck, "; the environments of rank %d", rank);
    }
    // A list of many GPUs would not fit into the one line.
    Buffer gpus = {0};
    describe_gpus(crew, &gpus);
    if (gpus.size > 0)
        fprintf(stderr, "baton: %s\n", gpus.data);
    fatal_transient("no progress for %g s (see the setting `timeout`) from%s", crew->time_limit,
                    stuck.data + 1);
}

static void note_message(Crew *crew, const Message *message) {
    Party *party = party_at(crew, message->from);
    party->heard_at = crew_now(crew);
    if (message->kind == MESSAGE_PULSE) {
        message_send(crew->link, message->from, &(Message){MESSAGE_PULSE});
        snprintf(party->phase, sizeof party->phase, "%.*s", (int)message->phase.size,
                 (const char *)message->phase.data);
        party->gpu = (GpuReading){0};
        if (message->payload.size == sizeof party->gpu)
            memcpy(&party->gpu, message->payload.data, sizeof party->gpu);
        if (message->progress == party->progress)
            return;
        party->progress = message->progress;
        if (message->from.kind == PARTY_WORKER)
            crew->worked_at = crew_now(crew);
    }
    party->progressed_at = crew_now(crew);
    party->is_writing &= message->kind != MESSAGE_SAVED;
    if (message->kind == MESSAGE_RESULT)
        errand_add_report(&party->pool, message->payload.data, message->payload.size);
    party->owed -= message->kind != MESSAGE_PULSE && message->kind != MESSAGE_SAVED &&
                   message->kind != MESSAGE_TOOL_PROGRESS;
    REQUIRE(party->owed >= 0);
}

static void tell_listener(Crew *crew, Message *message) {
    for (size_t i = 0; i < crew->listeners.count; i++) {
        Listener listener = crew->listeners.items[i];
        if (listener.kind == message->kind && listener.hear(listener.context, message))
            return;
    }
    REQUIRE(message->kind == MESSAGE_PULSE);
}

// True if what came is an answer to crew_ask.
static bool receive(Crew *crew, Message *message) {
    const double check_every = 1;
    if (crew_now(crew) >= crew->next_check) {
        check_progress(crew);
        crew->next_check = crew_now(crew) + check_every;
    }
    if (!message_receive(crew->link, crew->next_check, message))
        return false;
    if (message->from.kind != PARTY_OPERATOR)
        note_message(crew, message);
    if (message->kind == MESSAGE_DONE) {
        crew->awaited--;
        return true;
    }
    tell_listener(crew, message);
    message_free(message);
    return false;
}

void crew_pump(Crew *crew) {
    Message message;
    REQUIRE(!receive(crew, &message));
}

bool crew_next(Crew *crew, Message *message) {
    while (crew->awaited > 0)
        if (receive(crew, message))
            return true;
    return false;
}

void crew_ask_replica(Crew *crew, Role role, int32_t replica, const Message *request) {
    for (int32_t shard = 0; shard < mesh_shards(crew->placement->pools[role].mesh); shard++)
        crew_ask(crew, crew_shard(crew, role, replica, shard), request);
}

static Message await_answers(Crew *crew) {
    Message numbers = {MESSAGE_DONE};
    for (Message answer; crew_next(crew, &answer); message_free(&answer))
        if (answer.from.rank == crew->placement->pools[ROLE_TRAINER].ranks[0])
            numbers = (Message){MESSAGE_DONE, .gradient_norm = answer.gradient_norm,
                                .weights_hash = answer.weights_hash, .sent_bytes = answer.sent_bytes,
                                .least_bytes = answer.least_bytes};
    return numbers;
}

Message crew_call_trainers(Crew *crew, const Message *request) {
    for (int32_t replica = 0; replica < crew_replicas(crew, ROLE_TRAINER); replica++)
        crew_ask_replica(crew, ROLE_TRAINER, replica, request);
    return await_answers(crew);
}

Message crew_call_workers(Crew *crew, const Message *request) {
    for (int32_t rank = 0; rank < crew->placement->workers; rank++)
        crew_ask(crew, worker_address(rank), request);
    return await_answers(crew);
}
