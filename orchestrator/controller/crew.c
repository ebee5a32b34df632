#include "orchestrator/controller/crew.h"

#include <stdio.h>

Crew crew_create(Link *link, const Job *job, const Outline *outline, const Placement *placement,
                 int32_t ranks) {
    return (Crew){link,
                  outline,
                  placement,
                  ranks,
                  job->timeout,
                  NEW(Party, ranks),
                  NEW(Party, ranks),
                  .reward_time_limit = job->timeout + job->env.timeout};
}

static Address worker_address(int32_t rank) {
    return (Address){PARTY_WORKER, rank};
}

Address crew_environment(const Crew *crew, int64_t number) {
    return (Address){PARTY_ENVIRONMENTS, (int32_t)(number % crew->outline->env_workers % crew->ranks)};
}

void crew_dismiss(Crew *crew) {
    const Message quit = {MESSAGE_QUIT};
    for (int32_t rank = 0; rank < crew->placement->workers; rank++)
        message_send(crew->link, worker_address(rank), &quit);
    for (int32_t i = 0; i < crew->outline->env_workers; i++)
        message_send(crew->link, crew_environment(crew, i), &quit);
    free(crew->workers);
    free(crew->environments);
}

static Party *party_at(const Crew *crew, Address address) {
    return &(address.kind == PARTY_WORKER ? crew->workers : crew->environments)[address.rank];
}

void crew_ask(Crew *crew, Address to, const Message *request) {
    Party *party = party_at(crew, to);
    if (party->owed++ == 0)
        party->progressed_at = crew_now(crew);
    crew->owed++;
    message_send(crew->link, to, request);
}

// Tells a rank that is paused or cut off from those that only wait for it.
static bool has_pulse(const Party *worker, double now) {
    return now - worker->heard_at < 2 * PULSE_SECONDS;
}

static void check_progress(const Crew *crew) {
    double now = crew_now(crew);
    Buffer stuck = {0};
    for (int32_t rank = 0; rank < crew->ranks; rank++) {
        const Party *worker = &crew->workers[rank], *environments = &crew->environments[rank];
        if (worker->owed > 0 && now - worker->progressed_at > crew->time_limit)
            buffer_format(&stuck, "; rank %d, %s in %s", rank,
                          has_pulse(worker, now) ? "still" : "silent, and last seen",
                          worker->phase[0] ? worker->phase : "start-up");
        if (environments->owed > 0 && now - environments->progressed_at > crew->reward_time_limit)
            buffer_format(&stuck, "; the environments of rank %d", rank);
    }
    if (stuck.size > 0)
        fatal("no progress for %g s (see the setting `timeout`) from%s", crew->time_limit, stuck.data + 1);
}

static void note_message(Crew *crew, const Message *message) {
    Party *party = party_at(crew, message->from);
    party->heard_at = crew_now(crew);
    if (message->kind == MESSAGE_PULSE) {
        message_send(crew->link, message->from, &(Message){MESSAGE_PULSE});
        snprintf(party->phase, sizeof party->phase, "%.*s", (int)message->phase.size,
                 (const char *)message->phase.data);
        if (message->progress == party->progress)
            return;
        party->progress = message->progress;
    }
    party->progressed_at = crew_now(crew);
    if (message->kind == MESSAGE_DONE) {
        party->owed--;
        crew->owed--;
    }
}

bool crew_next(Crew *crew, Message *message) {
    const double check_every = 1;
    while (crew->owed > 0) {
        if (crew_now(crew) >= crew->next_check) {
            check_progress(crew);
            crew->next_check = crew_now(crew) + check_every;
        }
        if (!message_receive(crew->link, crew->next_check, message))
            continue;
        note_message(crew, message);
        if (message->kind != MESSAGE_PULSE)
            return true;
        message_free(message);
    }
    return false;
}

void crew_ask_replica(Crew *crew, Role role, int32_t replica, const Message *request) {
    const Pool *pool = &crew->placement->pools[role];
    for (int32_t shard = 0; shard < pool->layout.tp; shard++)
        crew_ask(crew, worker_address(pool->ranks[replica * pool->layout.tp + shard]), request);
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
