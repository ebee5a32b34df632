#include "reshard/transition/transfer_cost.h"

#include <math.h>

// In bytes.
typedef struct {
    double held, wanted, kept, sent;
    bool takes_part;
} Load;

// Replicas share the sending of what they all hold, so senders are taken to be equally busy.
static void add_loads(Load *loads, const Transition *transition, int32_t role, const Placement *to) {
    Holdings holdings = holdings_create(transition, role, to);
    const Pool *senders = &transition->from->pools[role], *receivers = &to->pools[role];
    double lacking = 0;
    for (int32_t rank = 0; holdings.shapes && rank < (int32_t)transition->cluster->ranks.count; rank++) {
        double wanted = holdings_wanted(&holdings, rank), kept = holdings_common(&holdings, rank, rank);
        loads[rank].held += holdings_held(&holdings, rank);
        loads[rank].wanted += wanted;
        loads[rank].kept += kept;
        lacking += wanted - kept;
    }
    for (int32_t member = 0; member < senders->count; member++) {
        loads[senders->ranks[member]].sent += lacking / senders->count;
        loads[senders->ranks[member]].takes_part = true;
    }
    for (int32_t member = 0; member < receivers->count; member++)
        loads[receivers->ranks[member]].takes_part = true;
    holdings_free(&holdings);
}

// A move goes at the pace of the slowest rank that sends or receives.
static double move_bandwidth(const Cluster *cluster, const Load *loads) {
    int32_t *ranks = NEW(int32_t, cluster->ranks.count), count = 0;
    double slowdown = 1;
    for (int32_t rank = 0; rank < (int32_t)cluster->ranks.count; rank++) {
        if (loads[rank].takes_part)
            ranks[count++] = rank;
        if (loads[rank].sent > 0 || loads[rank].wanted > loads[rank].kept)
            slowdown = fmax(slowdown, cluster->ranks.items[rank].slowdown);
    }
    Wire wire = cluster_wire(cluster, ranks, count, 1);
    free(ranks);
    return wire.bandwidth / slowdown;
}

TransferCost transfer_cost(const Transition *transition, const Placement *to, const bool *parks) {
    const Cluster *cluster = transition->cluster;
    Load *loads = NEW(Load, cluster->ranks.count);
    for (int32_t role = 0; role < MAX_ROLES; role++)
        add_loads(loads, transition, role, to);
    double bandwidth = move_bandwidth(cluster, loads);
    TransferCost cost = {0};
    for (int32_t rank = 0; rank < (int32_t)cluster->ranks.count; rank++) {
        const DeviceType *type = cluster_type(cluster, rank);
        Load load = loads[rank];
        double lacking = load.wanted - load.kept;
        double copying = 2 * load.wanted / type->rates.memory_bandwidth * cluster->ranks.items[rank].slowdown;
        cost.sent_bytes += lacking;
        cost.seconds = fmax(cost.seconds, copying + fmax(lacking, load.sent) / bandwidth);
        cost.through_host |= parks[rank];
        cost.host_seconds =
            fmax(cost.host_seconds,
                 parks[rank] ? load.held * (1 / type->paging_bandwidth + 2 / type->host_bandwidth) : 0);
    }
    free(loads);
    return cost;
}
