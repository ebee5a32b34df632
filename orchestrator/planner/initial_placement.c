#include "orchestrator/planner/initial_placement.h"

#include "base/log.h"
#include "orchestrator/planner/choice.h"
#include "orchestrator/planner/wording.h"
#include "orchestrator/worker/sites.h"

#include <string.h>

typedef struct {
    World *world;
    PlannerInput input;
    Sites sites;
    Survey *surveys;
    Lengths lengths; // on rank 0
} Launch;

static Survey survey_own(const Launch *launch, CalibrationPolicy policy) {
    int32_t rank = launch->world->rank;
    const Placement *plain = launch->input.plain;
    Survey mine =
        rank < plain->workers
            ? survey_device(site_request(launch->world, launch->input.job, plain, &launch->sites), policy)
            : survey_host();
    mine.host = launch->sites.hosts[rank];
    mine.gpus = sites_host_gpus(&launch->sites, rank);
    return mine;
}

static bool are_same_model(const Survey *a, const Survey *b) {
    return a->has_device && b->has_device && strcmp(a->type.name, b->type.name) == 0;
}

// The first rank with each kind of device measures it for all, while the others sleep.
static void calibrate(Launch *launch) {
    World *world = launch->world;
    Survey *surveys = launch->surveys, mine = surveys[world->rank];
    bool leads = mine.is_guessed;
    for (int32_t rank = 0; rank < world->rank; rank++)
        leads &= !are_same_model(&surveys[rank], &mine);
    Survey measured = leads ? survey_own(launch, CALIBRATE_IF_GUESSED) : mine;
    world_share(world, surveys, measured.has_device ? &measured : &mine, sizeof mine);
}

// Hosts have caches of their own, and noise between them would make like devices look different.
static void share_rates(Survey *surveys, int32_t ranks) {
    for (int32_t rank = 1; rank < ranks; rank++) {
        int32_t first = 0;
        while (first < rank && !are_same_model(&surveys[first], &surveys[rank]))
            first++;
        if (first == rank)
            continue;
        double memory = surveys[rank].type.memory;
        surveys[rank].type = surveys[first].type;
        surveys[rank].type.memory = memory;
        surveys[rank].is_guessed = surveys[first].is_guessed;
    }
}

static bool make_problem(Problem *problem, const Launch *launch) {
    Cluster cluster =
        survey_cluster(launch->surveys, launch->world->size, launch->input.job, launch->input.plain);
    Error ignored; // the workers will meet it again
    bool ok = problem_make(problem, launch->input, &cluster, launch->lengths, &ignored);
    cluster_free(&cluster);
    return ok;
}

static bool any_is_guessed(const Launch *launch) {
    bool is_guessed = false;
    for (int32_t rank = 0; rank < launch->world->size; rank++)
        is_guessed |= launch->surveys[rank].is_guessed;
    return is_guessed;
}

// A short run could not repay the probes.
static bool deserves_calibration(const Launch *launch, const Problem *problem) {
    const double least_step = 0.1, least_run = 60;
    double step = forecast(problem, &problem->plain).step;
    return any_is_guessed(launch) && step >= least_step && step * launch->input.job->steps >= least_run;
}

// It appends nothing where the plain placement stands, or where nothing fits: the workers then say why.
static void pack_choice(const Launch *launch, const Problem *problem, Buffer *out) {
    Choice choice = choice_make(launch->input, problem, 1);
    const Placement *best = choice.proposals.count > 0 ? &choice.proposals.items[0].placement : NULL;
    if (best && !placement_equal(best, launch->input.plain)) {
        Buffer text = {0};
        describe_placement(best, &text);
        log_info("the planner chose %s", buffer_text(&text));
        buffer_free(&text);
        placement_pack(best, out);
    }
    proposals_free(&choice.proposals);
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

static void choose(Placement *placement, Launch *launch) {
    Problem problem = {0};
    bool plans = launch->world->rank == 0 && make_problem(&problem, launch);
    bool calibrates = plans && deserves_calibration(launch, &problem);
    world_broadcast(launch->world, &calibrates, sizeof calibrates, 0);
    if (calibrates) {
        calibrate(launch);
        share_rates(launch->surveys, launch->world->size);
        problem_free(&problem);
        plans = plans && make_problem(&problem, launch);
    }
    Buffer packed = {0};
    if (plans && choice_is_open(launch->input))
        pack_choice(launch, &problem, &packed);
    problem_free(&problem);
    adopt(placement, launch->world, &packed);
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

Survey *initial_placement_choose(Placement *placement, World *world, const Job *job, const Assets *assets,
                                 const JobSizes *sizes, const Prompts *train) {
    Launch launch = {world, {job, assets, sizes, placement}, sites_find(world, placement)};
    if (has_one_gpu(placement, &launch.sites)) {
        sites_free(&launch.sites);
        return NULL;
    }
    launch.surveys = NEW(Survey, world->size);
    Survey mine = survey_own(&launch, CALIBRATE_NEVER);
    world_share(world, launch.surveys, &mine, sizeof mine);
    bool all_open = true;
    for (int32_t rank = 0; rank < placement->workers; rank++)
        all_open &= launch.surveys[rank].has_device;
    share_rates(launch.surveys, world->size);
    if (all_open && (choice_is_open(launch.input) || any_is_guessed(&launch))) {
        if (world->rank == 0)
            launch.lengths = lengths_at_most(job, mean_prompt_length(train));
        choose(placement, &launch);
    }
    sites_free(&launch.sites);
    if (all_open)
        return launch.surveys;
    free(launch.surveys);
    return NULL;
}
