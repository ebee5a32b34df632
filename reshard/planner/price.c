#include "reshard/planner/price.h"

#include "reshard/planner/holdings.h"
#include "reshard/planner/work.h"

#include <math.h>

// In bytes.
typedef struct {
    double held, wanted, kept;
    double sent;
} Load;

// Replicas share the sending of what they all hold, so senders are taken to be equally busy.
static void add_loads(Load *loads, const Problem *problem, int32_t part, const Lineup *from,
                      const Lineup *to) {
    Holdings holdings = holdings_create(problem, part, from, to);
    Team senders = from->teams[part];
    double lacking = 0;
    for (int32_t rank = 0; holdings.shapes && rank < (int32_t)problem->cluster.seats.count; rank++) {
        double wanted = holdings_wanted(&holdings, rank), kept = holdings_common(&holdings, rank, rank);
        loads[rank].held += holdings_held(&holdings, rank);
        loads[rank].wanted += wanted;
        loads[rank].kept += kept;
        lacking += wanted - kept;
    }
    for (int32_t member = 0; member < senders.count; member++)
        loads[senders.ranks[member]].sent += lacking / senders.count;
    holdings_free(&holdings);
}

// Infinite if the lineup has a TP that the problem does not know.
static double block_bytes(const Problem *problem, const Lineup *lineup, PartSet held, double memory) {
    for (int32_t part = 0; part < MAX_PARTS; part++)
        if (held >> part & 1 && !part_size(&problem->parts[part], lineup->teams[part].tp))
            return INFINITY;
    return fmin(forecast_need(problem, lineup, held, memory, INFINITY).wanted, memory);
}

// Communicators open one after another. Those with the same members are one.
static int32_t count_groups(const Problem *problem, const Lineup *lineup) {
    Team policy = lineup->teams[problem->policy];
    int32_t groups = 1 + !teams_equal(policy, lineup->teams[problem->sampler]); // the move's, and the sync's
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        Team team = lineup->teams[part];
        bool is_new = team.count > 0;
        for (int32_t earlier = 0; earlier < part; earlier++)
            is_new &= !teams_equal(team, lineup->teams[earlier]);
        groups += is_new && team.tp > 1;
        if (problem->parts[part].task == PART_LEARNS && team.count > team.tp)
            groups += 1 + (team.tp > 1);
    }
    return groups;
}

static double refresh_seconds(const Problem *problem, const Lineup *to) {
    double seconds = sync_seconds(problem, to->teams[problem->policy], to->teams[problem->sampler]);
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        Team team = to->teams[part];
        if (problem->parts[part].task != PART_LEARNS || team.count == team.tp)
            continue;
        Wire wire = cluster_wire(&problem->cluster, team.ranks, team.count / team.tp, team.tp);
        double bytes = shard_weights(problem->parts[part].config, team.tp) *
                       learning_share(&problem->parts[part]) *
                       operand_bytes(cluster_type(&problem->cluster, team.ranks[0])->kind);
        seconds += bytes * (1 - (double)team.tp / team.count) / wire.bandwidth;
    }
    return seconds;
}

// It goes at the pace of the slowest rank that sends or receives.
static Wire wire_of_move(const Cluster *cluster, const PartSet *before, const PartSet *after,
                         const Load *loads) {
    int32_t *ranks = NEW(int32_t, cluster->seats.count), count = 0;
    double slowdown = 1;
    for (int32_t rank = 0; rank < (int32_t)cluster->seats.count; rank++) {
        if (!before[rank] && !after[rank])
            continue;
        ranks[count++] = rank;
        if (loads[rank].sent > 0 || loads[rank].wanted > loads[rank].kept)
            slowdown = fmax(slowdown, cluster->seats.items[rank].slowdown);
    }
    Wire wire = cluster_wire(cluster, ranks, count, 1);
    wire.bandwidth /= slowdown;
    free(ranks);
    return wire;
}

Price price_move(const Problem *problem, const Lineup *from, const Lineup *to) {
    const Cluster *cluster = &problem->cluster;
    Load *loads = NEW(Load, cluster->seats.count);
    for (int32_t part = 0; part < MAX_PARTS; part++)
        add_loads(loads, problem, part, from, to);
    PartSet *before = lineup_roles(problem, from), *after = lineup_roles(problem, to);
    Wire wire = wire_of_move(cluster, before, after, loads);
    Price price = {.refresh_seconds = refresh_seconds(problem, to)};
    for (int32_t rank = 0; rank < (int32_t)cluster->seats.count; rank++) {
        const DeviceType *type = cluster_type(cluster, rank);
        Load load = loads[rank];
        double lacking = load.wanted - load.kept;
        price.sent_bytes += lacking;
        double copying = 2 * load.wanted / type->rates.memory_bandwidth * cluster->seats.items[rank].slowdown;
        price.transfer_seconds =
            fmax(price.transfer_seconds, copying + fmax(lacking, load.sent) / wire.bandwidth);
        bool parks = before[rank] && after[rank] &&
                     block_bytes(problem, from, before[rank], type->memory) +
                             block_bytes(problem, to, after[rank], type->memory) >
                         type->memory;
        price.parked_ranks += parks;
        price.host_seconds = fmax(price.host_seconds, parks ? 2 * load.held / type->host_bandwidth : 0);
    }
    // Opening one takes longer the more members it has, though far less than in proportion.
    price.group_seconds = count_groups(problem, to) * cluster_type(cluster, 0)->group_seconds *
                          fmax(1, log2(problem->workers) / 3);
    double *terms[] = {&price.transfer_seconds, &price.host_seconds, &price.group_seconds,
                       &price.refresh_seconds};
    for (size_t i = 0; i < LENGTH(terms); i++)
        price.seconds += *terms[i] *= problem->move_correction;
    free(before);
    free(after);
    free(loads);
    return price;
}
