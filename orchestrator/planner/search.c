// Branch and bound. Roles get their pools one after another, each trying its fastest first, and a branch
// ends once it cannot win or cannot fit. A large cluster is searched in ever finer blocks: few can be
// searched in full, and what that finds cuts most branches among many.
#include "orchestrator/planner/search.h"

#include "base/integers.h"
#include "orchestrator/planner/options.h"

#include <math.h>

enum { FAMILIES = MAX_SIZES * MAX_SIZES * 2 };

// A placement must win by this much, so the first of many near equals stands: it has the largest pools.
static const double MARGIN = 0.998;

// What the pools so far leave possible.
typedef struct {
    double seconds[ROLE_COUNT]; // at best, also for roles that have no pool yet
    size_t first[ROLE_COUNT];   // of such a role's options: those before it cannot fit
} Outlook;

typedef struct {
    const Problem *problem;
    Ring ring;
    int32_t order[ROLE_COUNT], depth; // the policy, the sampler, other learners, and the rest
    Options options[ROLE_COUNT];
    double within;

    Placement placement;
    uint64_t blocks[ROLE_COUNT];
    Outlook outlook;
    Proposal best[FAMILIES];
    double best_step;
    int64_t effort; // what is left, in ranks looked at
} Search;

static bool are_apart(const Search *search) {
    return !(search->blocks[ROLE_TRAINER] & search->blocks[ROLE_ROLLOUT]);
}

static Proposal *family_best(Search *search) {
    const Problem *problem = search->problem;
    const RoleProfile *policy = &problem->roles[ROLE_TRAINER], *sampler = &problem->roles[ROLE_ROLLOUT];
    ptrdiff_t first = replica_size(policy, search->placement.pools[ROLE_TRAINER].mesh) - policy->sizes;
    ptrdiff_t second = replica_size(sampler, search->placement.pools[ROLE_ROLLOUT].mesh) - sampler->sizes;
    return &search->best[(first * MAX_SIZES + second) * 2 + are_apart(search)];
}

static double step_to_beat(Search *search, int32_t placed) {
    double limit = search->best_step * search->within;
    double rival = placed >= 2 ? family_best(search)->forecast.step : 0;
    return (rival > 0 ? fmin(limit, rival) : limit) * MARGIN;
}

// It takes equal meshes for equal shards.
static RoleSet hoped_loans(const Search *search, RoleSet held) {
    const Pool *pools = search->placement.pools;
    RoleSet loans = 0;
    for (int32_t i = 1; i < search->depth; i++) {
        Role role = search->order[i];
        for (int32_t lender = 0; search->problem->sharing.borrowers >> role & 1 && lender < SMALLER(i, 2);
             lender++)
            if (held >> search->order[lender] & 1 &&
                meshes_cut_alike(pools[search->order[lender]].mesh, pools[role].mesh))
                loans |= borrowing(role);
    }
    return loans;
}

// A quick look, which errs towards yes: it leaves out NCCL.
static bool may_fit(const Search *search) {
    const Problem *problem = search->problem;
    RoleSet before = 0;
    double need = 0;
    for (int32_t block = 0; block < search->ring.blocks; block++) {
        RoleSet held = 0;
        for (int32_t i = 0; i < search->depth; i++)
            held |= (RoleSet)(search->blocks[search->order[i]] >> block & 1) << search->order[i];
        if (held != before)
            need = forecast_need(problem, &search->placement, (before = held) | hoped_loans(search, held), 0,
                                 INFINITY)
                       .least;
        if (need > search->ring.memory[block])
            return false;
    }
    return true;
}

static bool employs_all(const Search *search) {
    uint64_t blocks = 0;
    for (int32_t i = 0; i < search->depth; i++)
        blocks |= search->blocks[search->order[i]];
    return blocks == 0 || __builtin_popcountll(blocks) == search->ring.blocks;
}

static bool may_overlap(const Search *search, int32_t placed) {
    bool apart = true;
    for (int32_t i = 0; placed >= 2 && i < placed; i++)
        apart &= i == 1 || !(search->blocks[search->order[i]] & search->blocks[ROLE_ROLLOUT]);
    return search->problem->work.overlaps && apart;
}

static void assign(Search *search, Role role, Option option) {
    search->placement.pools[role] = option.pool;
    search->blocks[role] = option.blocks;
}

static bool may_win(Search *search, int32_t placed, double sync) {
    return forecast_step(search->outlook.seconds, sync, may_overlap(search, placed)) <
           step_to_beat(search, placed);
}

// Finds the fastest pool of a later role that fits beside those placed. Without this, a role that fills all
// devices would seem best until the last role found no room.
static bool look_ahead(Search *search, int32_t placed, Role role, double sync) {
    const Options *options = &search->options[role];
    for (size_t *first = &search->outlook.first[role]; *first < options->count; ++*first) {
        search->outlook.seconds[role] = options->items[*first].seconds;
        if (!may_win(search, placed, sync))
            return false;
        assign(search, role, options->items[*first]);
        bool fits = may_fit(search);
        assign(search, role, (Option){0});
        search->effort -= 16;
        if (fits)
            return true;
    }
    return false;
}

static void branch(Search *search, int32_t placed, double sync);

// Goes on from a placement whose first `placed` roles have pools.
static void examine(Search *search, int32_t placed) {
    const Problem *problem = search->problem;
    search->effort -= problem->plain.workers + 64;
    Forecast found = forecast(problem, &search->placement);
    if (found.excess > 0)
        return;
    if (placed == search->depth && found.step < step_to_beat(search, placed)) {
        Proposal *best = family_best(search);
        placement_free(&best->placement);
        *best = (Proposal){placement_clone(&search->placement), found};
        search->best_step = fmin(search->best_step, found.step);
    }
    if (placed == search->depth)
        return;
    Outlook before = search->outlook;
    for (int32_t i = 0; i < placed; i++)
        search->outlook.seconds[search->order[i]] = found.seconds[search->order[i]];
    bool has_room = true;
    for (int32_t i = placed; has_room && i < search->depth; i++)
        has_room = look_ahead(search, placed, search->order[i], found.sync);
    if (has_room)
        branch(search, placed, found.sync);
    search->outlook = before;
}

static void branch(Search *search, int32_t placed, double sync) {
    Role role = search->order[placed];
    const Options *options = &search->options[role];
    for (size_t i = search->outlook.first[role]; i < options->count; i++) {
        search->outlook.seconds[role] = options->items[i].seconds;
        if (!may_win(search, placed, sync) || (search->effort < 0 && isfinite(search->best_step)))
            break; // the rest are slower still
        search->effort -= 2;
        assign(search, role, options->items[i]);
        if (!may_win(search, placed + 1, sync) || (placed + 1 == search->depth && !employs_all(search)))
            continue;
        search->effort -= 16;
        if (may_fit(search))
            examine(search, placed + 1);
    }
    assign(search, role, (Option){0});
}

static int compare_proposals(const void *a, const void *b) {
    double left = ((const Proposal *)a)->forecast.step, right = ((const Proposal *)b)->forecast.step;
    return (left > right) - (left < right);
}

static Proposals collect(Search *search, double within) {
    Proposals proposals = {0};
    for (Proposal *best = search->best; best < search->best + FAMILIES; best++) {
        if (best->forecast.step > 0 && best->forecast.step <= search->best_step * within)
            PUSH(&proposals, *best);
        else
            placement_free(&best->placement);
    }
    if (proposals.count > 0)
        qsort(proposals.items, proposals.count, sizeof *proposals.items, compare_proposals);
    return proposals;
}

static void explore(Search *search, double within, int64_t effort) {
    search->within = within;
    search->effort = effort;
    for (int32_t i = 0; i < search->depth; i++) {
        const Options *options = &search->options[search->order[i]];
        if (options->count == 0)
            return;
        search->outlook.seconds[search->order[i]] = options->items[0].seconds;
    }
    branch(search, 0, 0);
}

// The best comes first, since its bound cuts most. Others that are near it get less effort.
static void search_blocks(Search *search, int32_t blocks, double within) {
    const int64_t effort = 2500000;
    search->ring = ring_create(search->problem, blocks);
    for (int32_t i = 0; i < search->depth; i++)
        search->options[search->order[i]] =
            options_list(search->problem, &search->ring, search->order[i], i == 0);
    explore(search, 1, effort);
    if (within > 1 && isfinite(search->best_step))
        explore(search, within, effort / 4);
    for (int32_t i = 0; i < search->depth; i++)
        free(search->options[search->order[i]].items);
    ring_free(&search->ring);
}

Proposals search(const Problem *problem, double within) {
    Search *state = NEW(Search, 1);
    *state = (Search){problem, .order = {ROLE_TRAINER, ROLE_ROLLOUT}, 2, .placement = problem->plain,
                      .best_step = INFINITY};
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (problem->roles[role].config)
            assign(state, role, (Option){0});
    for (RoleKind kind = KIND_LEARNER; kind >= KIND_SCORER; kind--)
        for (Role role = 0; role < ROLE_COUNT; role++)
            if (problem->roles[role].config && role_table[role].kind == kind && role != ROLE_TRAINER)
                state->order[state->depth++] = role;
    for (int32_t blocks = 4; blocks < EVEN_BLOCKS && blocks < problem->plain.workers; blocks *= 2)
        search_blocks(state, blocks, within);
    search_blocks(state, EVEN_BLOCKS, within);
    Proposals proposals = collect(state, within);
    free(state);
    return proposals;
}

void proposals_free(Proposals *proposals) {
    for (size_t i = 0; i < proposals->count; i++)
        placement_free(&proposals->items[i].placement);
    free(proposals->items);
    *proposals = (Proposals){0};
}

// If something fits, `found` becomes it.
static bool fits_with(const Problem *problem, double more, Placement *found) {
    Problem richer = *problem;
    richer.cluster = cluster_clone(&problem->cluster);
    for (size_t i = 0; i < richer.cluster.types.count; i++)
        richer.cluster.types.items[i].memory += more;
    Proposals proposals = search(&richer, 1);
    bool fits = proposals.count > 0;
    if (fits) {
        placement_free(found);
        *found = placement_clone(&proposals.items[0].placement);
    }
    proposals_free(&proposals);
    cluster_free(&richer.cluster);
    return fits;
}

double search_shortfall(const Problem *problem, Placement *leanest) {
    *leanest = (Placement){0};
    if (!fits_with(problem, 1e18, leanest))
        return INFINITY;
    double too_little = 0, enough = forecast(problem, leanest).excess;
    while (enough - too_little > 0.01 * enough + 1) {
        double middle = (too_little + enough) / 2;
        if (fits_with(problem, middle, leanest)) // its excess may be that of another choice of offloads
            enough = fmin(middle, forecast(problem, leanest).excess);
        else
            too_little = middle;
    }
    return enough;
}
