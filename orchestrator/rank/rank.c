#include "orchestrator/rank/rank.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/trace.h"
#include "comm/world.h"
#include "orchestrator/control/operator.h"
#include "orchestrator/controller/controller.h"
#include "orchestrator/monitor/monitor.h"
#include "orchestrator/planner/initial_placement.h"
#include "orchestrator/rank/launch_report.h"
#include "orchestrator/rank/preflight.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/supervisor/sentinel.h"
#include "orchestrator/worker/environments.h"
#include "orchestrator/worker/server.h"
#include "orchestrator/worker/sites.h"
#include "orchestrator/worker/storage.h"
#include "orchestrator/worker/sync.h"

#include <string.h>

typedef struct {
    World *world;
    Environments *environments;
    double began;
    Job job;
    Assets assets;
    Placement placement; // to begin with
    Process *processes;  // by rank
    Survey *surveys;     // by rank
    JobSizes sizes;
    int32_t steps_done;
    RankState rank_state;
    Writer writer;

    // On rank 0.
    Prompts train, eval;
    RunFolder folder;
    json_t *saved_state; // the controller's, or NULL
    Operator *operator_threads;
    Monitor monitor;
} Rank;

static bool hold_folder(Rank *rank, Error *error) {
    return run_folder_share(&rank->folder, rank->world, &rank->job, error);
}

static bool choose_placement(Rank *rank, Error *error) {
    (void)error;
    rank->processes = sites_processes(rank->world);
    rank->surveys = initial_placement_choose(&rank->placement, rank->world, &rank->job, &rank->assets,
                                             &rank->sizes, &rank->train);
    return true;
}

static bool take_roles(Rank *rank, Error *error) {
    rank->rank_state = (RankState){rank->world, &rank->job, &rank->assets, &rank->sizes};
    return rank_state_open(&rank->rank_state, &rank->placement, error);
}

static bool load_weights(Rank *rank, Error *error) {
    return storage_restore(rank->world, rank->rank_state.worker, &rank->steps_done, &rank->saved_state,
                           error);
}

static bool prepare_saving(Rank *rank, Error *error) {
    (void)error;
    TrainedPart parts[MAX_TRAINED_PARTS];
    int32_t count = storage_parts(rank->rank_state.worker, parts);
    writer_prepare(&rank->writer, &rank->job, parts, count);
    return true;
}

static bool publish_weights(Rank *rank, Error *error) {
    (void)error;
    sync_weights(rank->rank_state.worker);
    return true;
}

static bool begin_run(Rank *rank, Error *error) {
    if (rank->world->rank > 0)
        return true;
    run_folder_note_data(&rank->folder, &rank->train);
    run_folder_note_data(&rank->folder, &rank->eval);
    return run_folder_begin(&rank->folder, rank->steps_done, error);
}

// Every rank ends a stage before any begins the next, and all stop if one fails. A check that needs no device
// belongs in preflight.c, where `baton plan` makes it too.
static bool start_up(Rank *rank, Error *error) {
    static bool (*const stages[])(Rank *, Error *) = {
        choose_placement, take_roles, load_weights, publish_weights, prepare_saving, begin_run, hold_folder};
    Preflight preflight = {&rank->job,  &rank->folder, &rank->assets, &rank->placement,  &rank->train,
                           &rank->eval, &rank->sizes,  rank->world,   rank->environments};
    if (!preflight_check(&preflight, error))
        return false;
    for (size_t i = 0; i < LENGTH(stages); i++)
        if (!world_agree(rank->world, stages[i](rank, error), error))
            return false;
    return true;
}

static void *control(void *context) {
    Rank *rank = context;
    if (!rank->surveys && rank->world->size == 1) { // a lone GPU
        Survey survey = survey_by_name(rank->rank_state.worker->device);
        rank->surveys = CLONE(Survey, &survey, 1);
    }
    controller_run(&(ControllerSetup){&rank->job, &rank->sizes, &rank->placement, &rank->train, &rank->eval,
                                      &rank->folder, world_link(rank->world, PARTY_CONTROLLER),
                                      rank->world->size, rank->processes, rank->steps_done, rank->saved_state,
                                      rank->surveys});
    return NULL;
}

static void open_to_view(Rank *rank) {
    char *folder = run_folder_trace(rank->job.output);
    trace_open(folder, rank->world->rank, (int64_t)rank->job.log.trace_mb << 20);
    trace_record(TRACK_DEVICE, "start-up", rank->began, clock_now(), 0);
    free(folder);
    if (rank->world->rank == 0)
        monitor_start(&rank->monitor, rank->steps_done);
    else
        monitor_stop(&rank->monitor, false);
}

static int serve(Rank *rank) {
    World *world = rank->world;
    launch_report(world, rank->rank_state.worker, &rank->folder, rank->steps_done);
    open_to_view(rank);
    environments_serve(rank->environments, rank->assets.tokenizer, world_link(world, PARTY_ENVIRONMENTS));
    bool controls = world->rank == 0;
    sentinel_end_start_up();
    if (controls)
        rank->operator_threads = operator_start(&rank->job, world_link(world, PARTY_OPERATOR));
    pthread_t controller;
    if (controls && pthread_create(&controller, NULL, control, rank) != 0)
        fatal("cannot start the controller's thread");
    int status = worker_serve(&rank->rank_state, &rank->writer, world_link(world, PARTY_WORKER));
    if (controls)
        pthread_join(controller, NULL);
    environments_join(rank->environments);
    return status;
}

static void shut_down(Rank *rank, int status) {
    fail_set_phase("shutdown");
    writer_close(&rank->writer);
    json_decref(rank->saved_state);
    rank_state_close(&rank->rank_state);
    trace_close();
    monitor_stop(&rank->monitor, status == EXIT_DONE);
    run_folder_close(&rank->folder);
    operator_stop(rank->operator_threads);
    prompts_close(&rank->eval);
    prompts_close(&rank->train);
    placement_free(&rank->placement);
    free(rank->processes);
    free(rank->surveys);
    assets_close(&rank->assets);
    environments_free(rank->environments);
    catalog_free(&rank->job.env.catalog);
    world_close(rank->world);
}

int rank_run(const char *job_path, char *const *overrides, int override_count) {
    world_unbind();
    Rank rank = {.began = clock_now()};
    Error error;
    bool loaded = job_load(&rank.job, job_path, overrides, override_count, &error);
    if (loaded) {
        sentinel_start(&rank.job);
        monitor_prepare(&rank.monitor, &rank.job);
        rank.environments = environments_create(&rank.job);
    }
    rank.world = world_open();
    writer_open(&rank.writer, world_link(rank.world, PARTY_WRITER), rank.world->local_size);
    bool ok = world_agree(rank.world, loaded, &error) && start_up(&rank, &error);
    int status = ok ? serve(&rank) : EXIT_BAD_INPUT;
    if (!ok && rank.world->rank == 0)
        log_bad_input(&error);
    sentinel_begin_shutdown(status);
    shut_down(&rank, status);
    if (loaded)
        job_free(&rank.job);
    return status;
}
