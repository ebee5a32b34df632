#include "tests/simulator/fleet.h"

#include "tests/simulator/environments.h"
#include "tests/simulator/sampler.h"
#include "tests/simulator/services.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static RankSet set_of(const int32_t *ranks, int32_t count) {
    RankSet set = 0;
    for (int32_t i = 0; i < count; i++)
        set |= 1U << ranks[i];
    return set;
}

static RankSet pool_of(const Fleet *fleet, Role role) {
    return set_of(fleet->placement.pools[role].ranks, fleet->placement.pools[role].count);
}

// So many neighbouring replicas, among which is the rank's.
static RankSet replicas_around(const SimRank *rank, Role role, int32_t replicas) {
    const Pool *pool = &rank->fleet->placement.pools[role];
    int32_t member = pool_member(pool, rank->number), count = replicas * mesh_shards(pool->mesh);
    REQUIRE(member >= 0);
    return set_of(pool->ranks + member - member % count, count);
}

RankSet fleet_sharers(const SimRank *rank) {
    const Message *request = rank->requests.items;
    bool is_shared = request->kind == MESSAGE_TRAIN &&
                     packed_rows(request->episodes, request->count) > rank->fleet->micro_tokens;
    return replicas_around(rank, request->role,
                           is_shared ? mesh_cp(rank->fleet->placement.pools[request->role].mesh) : 1);
}

// The ranks that a real worker would wait for in its next request.
static RankSet partners_of(const SimRank *rank) {
    const Fleet *fleet = rank->fleet;
    const Message *request = rank->requests.items;
    switch (request->kind) {
    case MESSAGE_SAMPLE:
        return replicas_around(rank, request->role, 1);
    case MESSAGE_FORWARD:
    case MESSAGE_TRAIN:
        return fleet->placement.pools[request->role].mesh.partitioned ? pool_of(fleet, request->role)
                                                                      : fleet_sharers(rank);
    case MESSAGE_UPDATE:
        return pool_of(fleet, request->role);
    case MESSAGE_SAVE:
        return pool_of(fleet, ROLE_TRAINER) | pool_of(fleet, ROLE_CRITIC);
    case MESSAGE_SYNC:
        return (1U << fleet->placement.workers) - 1;
    case MESSAGE_RESCALE:
        return (1U << fleet->count) - 1;
    default:
        return 1U << rank->number;
    }
}

static bool is_awake(const SimRank *rank) {
    return rank->frozen_until <= rank->fleet->network.now;
}

bool fleet_agrees(const Fleet *fleet, RankSet ranks) {
    const Message *first = fleet->ranks[first_rank(ranks)].requests.items;
    FOR_RANKS (rank, fleet, ranks) {
        const Message *next = rank->requests.items;
        if (!is_awake(rank) || rank->requests.count == 0 || next->kind != first->kind ||
            next->role != first->role)
            return false;
    }
    return true;
}

static Message take_request(SimRank *rank) {
    Message request = rank->requests.items[0];
    memmove(rank->requests.items, rank->requests.items + 1, --rank->requests.count * sizeof request);
    return request;
}

Message fleet_take(Fleet *fleet, RankSet ranks) {
    Message first = take_request(&fleet->ranks[first_rank(ranks)]);
    FOR_RANKS (rank, fleet, ranks & (ranks - 1)) {
        Message same = take_request(rank);
        message_free(&same);
    }
    return first;
}

double fleet_work(Fleet *fleet, RankSet ranks, double seconds) {
    double slowest = 0;
    FOR_RANKS (rank, fleet, ranks) {
        slowest = fmax(slowest, rank->slowness);
        rank->progress++;
    }
    return dice_seconds(&fleet->dice, seconds) * slowest;
}

static void complete(void *context, Buffer *data) {
    (void)data;
    SimRank *first = context;
    RankSet partners = first->partners;
    services_serve(first->fleet, partners);
    Message request = fleet_take(first->fleet, partners);
    message_free(&request);
    fleet_release(first->fleet, partners);
}

// Other work would overwrite a gradient's sums, and a pass after the last would miss their reduction.
static void check_order(SimRank *rank) {
    const Message *request = rank->requests.items;
    bool trains = request->kind == MESSAGE_TRAIN;
    if (rank->gradient.is_open)
        REQUIRE(request->role == rank->gradient.role &&
                (request->kind == MESSAGE_UPDATE || (trains && !rank->gradient.is_reducing)));
    rank->gradient.is_open = trains;
    rank->gradient.is_reducing = trains && request->train.is_last;
    rank->gradient.role = request->role;
}

static void look_for_work(SimRank *rank) {
    const double typical_seconds = 0.02;
    Fleet *fleet = rank->fleet;
    if (rank->sampler)
        sampler_wake(rank->sampler);
    if (rank->partners || rank->requests.count == 0)
        return;
    MessageKind kind = rank->requests.items[0].kind;
    RankSet partners = partners_of(rank), busy = 0;
    REQUIRE(rank->quit_status < 0 && partners >> rank->number & 1);
    FOR_RANKS (partner, fleet, partners)
        busy |= partner->partners;
    if (busy || !fleet_agrees(fleet, partners))
        return;
    FOR_RANKS (partner, fleet, partners) {
        if (partners_of(partner) != partners) // it has a short micro-batch to do first, or waits for others
            return;
    }
    FOR_RANKS (partner, fleet, partners) {
        check_order(partner);
        partner->partners = partners;
    }
    if (kind == MESSAGE_SAMPLE)
        sampler_begin(fleet, partners);
    else
        network_after(&fleet->network,
                      fleet_work(fleet, partners, kind == MESSAGE_PARK ? 0 : typical_seconds), complete,
                      &fleet->ranks[first_rank(partners)], NULL);
}

void fleet_release(Fleet *fleet, RankSet ranks) {
    FOR_RANKS (rank, fleet, ranks) {
        rank->partners = 0;
        rank->sampler = NULL;
    }
    FOR_RANKS (rank, fleet, ranks)
        look_for_work(rank);
}

static void hear(void *context) {
    SimRank *rank = context;
    for (Message request; network_take(rank->link, &request);) {
        if (request.kind == MESSAGE_HEARTBEAT)
            message_free(&request);
        else
            PUSH(&rank->requests, request);
    }
    look_for_work(rank);
}

// A rank that was frozen also comes back to its work here.
static void beat(void *context, Buffer *data) {
    (void)data;
    SimRank *rank = context;
    if (is_awake(rank) && rank->quit_status < 0) {
        Message message = {MESSAGE_HEARTBEAT, .heartbeat = {rank->progress}};
        snprintf(message.heartbeat.phase, PHASE_BYTES, "%s", rank->sampler ? "rollout" : "training");
        message_send(rank->link, controller_address, &message);
        look_for_work(rank);
    }
    network_after(&rank->fleet->network, HEARTBEAT_SECONDS, beat, rank, NULL);
}

void fleet_start(Fleet *fleet, int32_t version, uint64_t weights) {
    fleet->version = version;
    fleet->weights = fleet->ledger->weights[version] = weights;
    for (int32_t number = 0; number < fleet->count; number++) {
        SimRank *rank = &fleet->ranks[number];
        bool straggles = !fleet->is_calm && dice_chance(&fleet->dice, 0.2);
        *rank = (SimRank){fleet,
                          number,
                          .slowness = straggles ? 8 : 1,
                          .sampler_version = version,
                          .quit_status = -1,
                          .assembling = -1};
        rank->link = network_join(&fleet->network, (Address){PARTY_WORKER, number}, hear, rank);
        rank->writer =
            network_join(&fleet->network, (Address){PARTY_WRITER, number}, services_assemble, rank);
        rank->environments =
            network_join(&fleet->network, (Address){PARTY_ENVIRONMENTS, number}, environments_hear, rank);
        network_after(&fleet->network, random_unit(dice_bits(&fleet->dice)), beat, rank, NULL);
    }
}

int fleet_finish(Fleet *fleet) {
    const double ample_seconds = 10;
    FOR_RANKS (rank, fleet, ~0U)
        rank->frozen_until = 0;
    network_run_until(&fleet->network, fleet->network.now + ample_seconds);
    FOR_RANKS (rank, fleet, ~0U) {
        REQUIRE(rank->quit_status == fleet->ranks[0].quit_status && rank->requests.count == 0 &&
                !rank->sampler && rank->assembling < 0);
        free(rank->requests.items);
    }
    network_close(&fleet->network);
    placement_free(&fleet->placement);
    return fleet->ranks[0].quit_status;
}
