// A rank's place is all that the new placement asks of it. Places are matched to ranks in two levels: each
// host's to each host, and within that pair, one by one.
#include "reshard/transition/assignment.h"

#include "base/integers.h"
#include "reshard/transition/matching.h"

// Less than any holding can make up for, yet small enough for sums to keep single bytes.
static const double FORBIDDEN = -1e14;

typedef VECTOR(int32_t) Ranks;

typedef struct {
    const Cluster *cluster;
    int32_t workers;
    Holdings holdings[MAX_ROLES]; // of the roles that trade
    const RoleSet *held;          // if not NULL, only ranks with the same roles trade
    VECTOR(Ranks) hosts;
    double *gains; // room for one pair of hosts
} Trade;

static double gain(const Trade *trade, int32_t place, int32_t rank) {
    const RankDevice *ranks = trade->cluster->ranks.items;
    if (ranks[place].type != ranks[rank].type || ranks[place].slowdown != ranks[rank].slowdown ||
        (trade->held && trade->held[place] != trade->held[rank]))
        return FORBIDDEN;
    double bytes = place == rank ? 0.25 / trade->workers + 0.5 : 0.5; // a tie changes nothing
    for (const Holdings *holdings = trade->holdings; holdings < trade->holdings + MAX_ROLES; holdings++)
        bytes += holdings->shapes ? holdings_common(holdings, rank, place) : 0;
    return bytes;
}

static double match_hosts(const Trade *trade, Ranks places, Ranks ranks, int32_t *chosen) {
    if (places.count != ranks.count)
        return FORBIDDEN;
    for (size_t i = 0; i < places.count; i++)
        for (size_t j = 0; j < ranks.count; j++)
            trade->gains[i * ranks.count + j] = gain(trade, places.items[i], ranks.items[j]);
    double total = matching_best(trade->gains, (int32_t)places.count, chosen);
    return LARGER(total, FORBIDDEN);
}

// Returns the most workers on one host.
static size_t list_hosts(Trade *trade) {
    const Cluster *cluster = trade->cluster;
    size_t *numbers = NEW(size_t, cluster->ranks.count), most = 0;
    for (int32_t rank = 0; rank < trade->workers; rank++) {
        size_t *number = &numbers[cluster_host(cluster, rank)];
        if (*number == 0) {
            PUSH(&trade->hosts, (Ranks){0});
            *number = trade->hosts.count;
        }
        Ranks *host = &trade->hosts.items[*number - 1];
        PUSH(host, rank);
        most = LARGER(most, host->count);
    }
    free(numbers);
    return most;
}

// Fills in the rank that takes each worker's place.
static void match_places(Trade *trade, int32_t *takers) {
    size_t most = list_hosts(trade), count = trade->hosts.count;
    const Ranks *hosts = trade->hosts.items;
    trade->gains = NEW(double, most *most);
    double *gains = NEW(double, count *count);
    int32_t *partners = NEW(int32_t, count), *chosen = NEW(int32_t, most);
    for (size_t i = 0; count > 1 && i < count * count; i++)
        gains[i] = match_hosts(trade, hosts[i / count], hosts[i % count], chosen);
    matching_best(gains, (int32_t)count, partners);
    for (size_t i = 0; i < count; i++) {
        match_hosts(trade, hosts[i], hosts[partners[i]], chosen);
        for (size_t j = 0; j < hosts[i].count; j++)
            takers[hosts[i].items[j]] = hosts[partners[i]].items[chosen[j]];
    }
    for (size_t i = 0; i < count; i++)
        free(hosts[i].items);
    free(trade->hosts.items);
    free(trade->gains);
    free(gains);
    free(partners);
    free(chosen);
}

static void trade_places(const Transition *transition, Placement *to, RoleSet roles, const RoleSet *held) {
    Trade trade = {transition->cluster, to->workers, .held = held};
    for (int32_t role = 0; role < MAX_ROLES; role++)
        if (roles >> role & 1)
            trade.holdings[role] = holdings_create(transition, role, to);
    int32_t *takers = NEW(int32_t, to->workers);
    match_places(&trade, takers);
    for (int32_t role = 0; role < MAX_ROLES; role++) {
        Pool *pool = &to->pools[role];
        for (int32_t i = 0; roles >> role & 1 && i < pool->count; i++)
            pool->ranks[i] = takers[pool->ranks[i]];
        holdings_free(&trade.holdings[role]);
    }
    free(takers);
}

static bool all_have_the_same_roles(const Placement *placement) {
    for (const Pool *pool = placement->pools; pool < placement->pools + MAX_ROLES; pool++)
        if (pool->count > 0 && pool->count < placement->workers)
            return false;
    return true;
}

// First ranks trade whole places, which settles who has which roles. Then each role orders its own ranks,
// except that borrowers follow their lender.
Placement assign_shards(const Transition *transition, const Placement *to) {
    Placement assigned = placement_clone(to);
    if (transition->keeps_order)
        return assigned;
    if (!transition->keeps_ranks && !all_have_the_same_roles(to))
        trade_places(transition, &assigned, ALL_ROLES, NULL);
    WeightSharing sharing = transition->sharing;
    RoleSet *held = roles_by_rank(&assigned, (WeightSharing){0}, transition->cluster->ranks.count);
    for (int32_t role = 0; role < MAX_ROLES; role++) {
        RoleSet followers = sharing.lenders >> role & 1 ? sharing.borrowers : 0;
        if (!(sharing.borrowers >> role & 1) &&
            !pools_equal(&transition->from->pools[role], &assigned.pools[role]))
            trade_places(transition, &assigned, 1U << role | followers, held);
    }
    free(held);
    return assigned;
}
