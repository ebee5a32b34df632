#include "orchestrator/planner/opening.h"

#include "base/log.h"
#include "orchestrator/planner/choice.h"
#include "orchestrator/planner/wording.h"
#include "orchestrator/worker/sites.h"

#include <string.h>

typedef struct {
    World *world;
    Brief brief;
    Sites sites;
    Survey *surveys;
    Lengths lengths; // on rank 0
} Opening;

static Survey survey_own(const Opening *opening, CalibrationPolicy policy) {
    int32_t rank = opening->world->rank;
    const Placement *plain = opening->brief.plain;
    Survey mine =
        rank < plain->workers
            ? survey_device(site_request(opening->world, opening->brief.job, plain, &opening->sites), policy)
            : survey_host();
    mine.host = opening->sites.hosts[rank];
    mine.gpus = sites_host_gpus(&opening->sites, rank);
    return mine;
}

static bool are_twins(const Survey *a, const Survey *b) {
    return a->has_device && b->has_device && strcmp(a->type.name, b->type.name) == 0;
}

// The first rank with each kind of device measures it for all, while the others sleep.
static void calibrate(Opening *opening) {
    World *world = opening->world;
    Survey *surveys = opening->surveys, mine = surveys[world->rank];
    bool leads = mine.is_guessed;
    for (int32_t rank = 0; rank < world->rank; rank++)
        leads &= !are_twins(&surveys[rank], &mine);
    Survey measured = leads ? survey_own(opening, CALIBRATE_IF_GUESSED) : mine;
    world_share(world, surveys, measured.has_device ? &measured : &mine, sizeof mine);
}

// Hosts have caches of their own, and noise between them would make like devices look different.
static void level_twins(Survey *surveys, int32_t ranks) {
    for (int32_t rank = 1; rank < ranks; rank++) {
        int32_t first = 0;
        while (first < rank && !are_twins(&surveys[first], &surveys[rank]))
            first++;
        if (first == rank)
            continue;
        surveys[rank].type.rates = surveys[first].type.rates;
        surveys[rank].type.peaks = surveys[first].type.peaks;
        memcpy(surveys[rank].type.origin, surveys[first].type.origin, sizeof surveys->type.origin);
        surveys[rank].is_guessed = surveys[first].is_guessed;
    }
}

static bool make_problem(Problem *problem, const Opening *opening) {
    Cluster cluster =
        survey_cluster(opening->surveys, opening->world->size, opening->brief.job, opening->brief.plain);
    Error ignored; // the workers will meet it again
    bool ok = problem_make(problem, opening->brief, &cluster, opening->lengths, &ignored);
    cluster_free(&cluster);
    return ok;
}

static bool any_is_guessed(const Opening *opening) {
    bool is_guessed = false;
    for (int32_t rank = 0; rank < opening->world->size; rank++)
        is_guessed |= opening->surveys[rank].is_guessed;
    return is_guessed;
}

// A short run could not repay the probes.
static bool deserves_calibration(const Opening *opening, const Problem *problem) {
    const double least_step = 0.1, least_run = 60;
    Lineup plain = lineup_of(opening->brief.plain);
    double step = forecast(problem, &plain).step;
    return any_is_guessed(opening) && step >= least_step && step * opening->brief.job->steps >= least_run;
}

// It appends nothing where the plain placement stands, or where nothing fits: the workers then say why.
static void pack_choice(const Opening *opening, const Problem *problem, Buffer *out) {
    Choice choice = choice_make(opening->brief, problem, 1);
    if (choice.proposals.count > 0 && !placement_equal(&choice.placement, opening->brief.plain)) {
        Buffer text = {0};
        describe_lineup(&choice.proposals.items[0].lineup, &text);
        log_info("the planner chose %s", buffer_text(&text));
        buffer_free(&text);
        placement_pack(&choice.placement, out);
    }
    choice_free(&choice);
}

static void adopt(Placement *placement, World *world, const Buffer *packed) {
    size_t size = packed->size;
    world_broadcast(world, &size, sizeof size, 0);
    if (size == 0)
        return;
    char *bytes = world->rank == 0 ? CLONE(char, packed->data, size) : NEW(char, size);
    world_broadcast(world, bytes, size, 0);
    placement_free(placement);
    *placement = placement_unpack(bytes, size);
    free(bytes);
}

static void choose(Placement *placement, Opening *opening) {
    Problem problem = {0};
    bool plans = opening->world->rank == 0 && make_problem(&problem, opening);
    bool calibrates = plans && deserves_calibration(opening, &problem);
    world_broadcast(opening->world, &calibrates, sizeof calibrates, 0);
    if (calibrates) {
        calibrate(opening);
        level_twins(opening->surveys, opening->world->size);
        problem_free(&problem);
        plans = plans && make_problem(&problem, opening);
    }
    Buffer packed = {0};
    if (plans && choice_is_open(opening->brief.job, opening->brief.plain))
        pack_choice(opening, &problem, &packed);
    problem_free(&problem);
    adopt(placement, opening->world, &packed);
    buffer_free(&packed);
}

// Ranks that take turns on one GPU can gain nothing from another layout.
static bool has_one_gpu(const Placement *placement, const Sites *sites) {
    bool uses_gpu = false, has_one_host = true;
    for (int32_t rank = 0; rank < sites->ranks; rank++) {
        uses_gpu |= rank < placement->workers && placement_device(placement, rank) == DEVICE_CUDA;
        has_one_host &= sites->hosts[rank] == sites->hosts[0];
    }
    return uses_gpu && (sites->ranks == 1 || (has_one_host && sites_host_gpus(sites, 0) <= 1));
}

Survey *opening_choose(Placement *placement, World *world, const Job *job, const Assets *assets,
                       const Outline *outline, const Prompts *train) {
    Opening opening = {world, {job, assets, outline, placement}, sites_find(world, placement)};
    if (has_one_gpu(placement, &opening.sites)) {
        sites_free(&opening.sites);
        return NULL;
    }
    opening.surveys = NEW(Survey, world->size);
    Survey mine = survey_own(&opening, CALIBRATE_NEVER);
    world_share(world, opening.surveys, &mine, sizeof mine);
    bool all_open = true;
    for (int32_t rank = 0; rank < placement->workers; rank++)
        all_open &= opening.surveys[rank].has_device;
    level_twins(opening.surveys, world->size);
    if (all_open && (choice_is_open(job, placement) || any_is_guessed(&opening))) {
        if (world->rank == 0)
            opening.lengths = lengths_at_most(job, mean_prompt_length(train));
        choose(placement, &opening);
    }
    sites_free(&opening.sites);
    if (all_open)
        return opening.surveys;
    free(opening.surveys);
    return NULL;
}
