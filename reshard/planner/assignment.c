// A rank's place is all that the new lineup asks of it. Places are matched to ranks in two levels: each
// host's to each host, and within that pair, one by one.
#include "reshard/planner/assignment.h"

#include "base/integers.h"
#include "reshard/planner/forecast.h"
#include "reshard/planner/holdings.h"
#include "reshard/planner/matching.h"

// Less than any holding can make up for, yet small enough for sums to keep single bytes.
static const double FORBIDDEN = -1e14;

typedef VECTOR(int32_t) Ranks;

typedef struct {
    const Problem *problem;
    Holdings stocks[MAX_PARTS]; // of the parts that trade
    const PartSet *held;        // if not NULL, only ranks with the same roles trade
    VECTOR(Ranks) hosts;
    double *gains; // room for one pair of hosts
} Trade;

static double gain(const Trade *trade, int32_t place, int32_t rank) {
    const Seat *seats = trade->problem->cluster.seats.items;
    if (seats[place].type != seats[rank].type || seats[place].slowdown != seats[rank].slowdown ||
        (trade->held && trade->held[place] != trade->held[rank]))
        return FORBIDDEN;
    double bytes = place == rank ? 0.25 / trade->problem->workers + 0.5 : 0.5; // a tie changes nothing
    for (const Holdings *holdings = trade->stocks; holdings < trade->stocks + MAX_PARTS; holdings++)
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
    const Cluster *cluster = &trade->problem->cluster;
    size_t *numbers = NEW(size_t, cluster->seats.count), most = 0;
    for (int32_t rank = 0; rank < trade->problem->workers; rank++) {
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

static void trade_places(const Problem *problem, const Lineup *from, Lineup *to, PartSet parts,
                         const PartSet *held) {
    Trade trade = {problem, .held = held};
    for (int32_t part = 0; part < MAX_PARTS; part++)
        if (parts >> part & 1)
            trade.stocks[part] = holdings_create(problem, part, from, to);
    int32_t *takers = NEW(int32_t, problem->workers);
    match_places(&trade, takers);
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        int32_t *ranks = (int32_t *)to->teams[part].ranks;
        for (int32_t i = 0; parts >> part & 1 && i < to->teams[part].count; i++)
            ranks[i] = takers[ranks[i]];
        holdings_free(&trade.stocks[part]);
    }
    free(takers);
}

static bool all_have_the_same_roles(const Problem *problem, const Lineup *lineup) {
    for (const Team *team = lineup->teams; team < lineup->teams + MAX_PARTS; team++)
        if (team->count > 0 && team->count < problem->workers)
            return false;
    return true;
}

// First ranks trade whole places, which settles who has which roles. Then each role orders its own ranks,
// except that those that may borrow the policy's weights follow it.
Lineup assign_shards(const Problem *problem, const Lineup *from, const Lineup *to) {
    Lineup assigned = lineup_clone(to);
    if (problem->keeps_order)
        return assigned;
    if (problem->parts[problem->policy].pinned.count == 0 && !all_have_the_same_roles(problem, to))
        trade_places(problem, from, &assigned, (1U << MAX_PARTS) - 1, NULL);
    PartSet *held = lineup_roles(problem, &assigned);
    for (int32_t rank = 0; rank < problem->workers; rank++)
        held[rank] &= (1U << MAX_PARTS) - 1;
    PartSet borrowers = 0;
    for (int32_t part = 0; part < MAX_PARTS; part++)
        borrowers |= (PartSet)problem->parts[part].borrows << part;
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        PartSet followers = part == problem->policy ? borrowers : 0;
        if (!problem->parts[part].borrows && assigned.teams[part].count > 0 &&
            !teams_equal(from->teams[part], assigned.teams[part]))
            trade_places(problem, from, &assigned, 1U << part | followers, held);
    }
    free(held);
    return assigned;
}
