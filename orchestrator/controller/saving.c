#include "orchestrator/controller/saving.h"

#include "base/log.h"
#include "orchestrator/store/run_model.h"
#include "reshard/checkpoint/store.h"

#include <pthread.h>

// Removing gigabytes takes seconds, so a thread does it.
typedef struct {
    pthread_t thread;
    bool is_running;
    const char *store;
    int64_t step;
    int32_t keep;
} Sweeper;

struct Saving {
    char *store;
    Sweeper sweeper;
    int32_t failures; // of saves that were due, in a row

    // Of the save that is under way, or else of the last.
    bool is_under_way, is_due, may_commit, has_failed;
    int32_t reports_owed;
    VECTOR(Address) assemblers; // writers that wait until all have written their shares
    Manifest manifest;
    Error error;
};

static void *sweep(void *context) {
    const Sweeper *sweeper = context;
    Error error;
    if (!checkpoint_store_prune(sweeper->store, sweeper->step, sweeper->keep, &error))
        log_warning("%s", error.message);
    return NULL;
}

static void sweeper_start(Sweeper *sweeper, const char *store, int64_t step, int32_t keep) {
    *sweeper = (Sweeper){.is_running = true, store, step, keep};
    if (pthread_create(&sweeper->thread, NULL, sweep, sweeper) != 0)
        fatal("cannot start a thread");
}

static void sweeper_join(Sweeper *sweeper) {
    if (sweeper->is_running)
        pthread_join(sweeper->thread, NULL);
    sweeper->is_running = false;
}

static void report_failure(Controller *controller) {
    Saving *saving = controller->saving;
    char *remains = controller->saved_step < 0
                        ? string_clone("the run has none yet")
                        : string_format("that of step %d is still whole", controller->saved_step);
    error_format(&saving->error, "the checkpoint of step %d was not saved, and %s: %s",
                 (int)saving->manifest.step, remains, saving->error.message);
    free(remains);
    progress_end_line(&controller->progress);
    log_warning("%s", saving->error.message);
}

static void conclude_if_ready(Controller *controller) {
    Saving *saving = controller->saving;
    if (!saving->is_under_way || saving->reports_owed > 0 || !saving->may_commit)
        return;
    saving->is_under_way = false;
    if (!saving->has_failed) {
        run_folder_sync(controller->setup->folder);
        saving->has_failed = !checkpoint_store_commit(saving->store, &saving->manifest, &saving->error);
    }
    if (saving->has_failed)
        report_failure(controller);
    else
        controller->saved_step = (int32_t)saving->manifest.step;
    saving->failures = saving->has_failed ? saving->failures + saving->is_due : 0;
    sweeper_start(&saving->sweeper, saving->store, saving->manifest.step,
                  saving->has_failed ? INT32_MAX : controller->job->checkpoint.keep);
}

// Even after a failure each is told, and reports, so that none is still writing when the folder is removed.
static void start_assembly(Controller *controller) {
    Saving *saving = controller->saving;
    Message order = {MESSAGE_ASSEMBLE, .outcome = saving->has_failed ? EXIT_FAILED : EXIT_DONE};
    for (size_t i = 0; i < saving->assemblers.count; i++)
        workers_post(&controller->workers, saving->assemblers.items[i], &order, 0);
    saving->reports_owed = (int32_t)saving->assemblers.count;
    saving->assemblers.count = 0;
}

static bool hear_report(void *context, Message *report) {
    Controller *controller = context;
    Saving *saving = controller->saving;
    REQUIRE(saving->reports_owed > 0 && report->step == saving->manifest.step);
    saving->reports_owed--;
    if (report->outcome == EXIT_DONE) {
        json_t *parts = message_json(report);
        REQUIRE(parts_add(&saving->manifest.parts, parts));
        json_decref(parts);
    } else if (!saving->has_failed) {
        saving->has_failed = true;
        error_format(&saving->error, "rank %d: %.*s", report->from.rank, (int)report->payload.size,
                     (const char *)report->payload.data);
    }
    if (report->active)
        PUSH(&saving->assemblers, report->from);
    if (saving->reports_owed == 0)
        start_assembly(controller);
    conclude_if_ready(controller);
    return true;
}

// The two functions that know what the controller's state is.
static json_t *describe_state(const Controller *controller) {
    return json_pack("{s:I}", "position", (json_int_t)controller->training.position);
}

static void take_up_state(Controller *controller, const json_t *state) {
    const json_t *position = json_object_get(state, "position"); // format 1 has none
    controller->training.position = position ? json_integer_value(position)
                                             : (int64_t)controller->step * controller->job->rollout.prompts;
}

void saving_open(Controller *controller) {
    const ControllerSetup *setup = controller->setup;
    controller->saving = NEW(Saving, 1);
    controller->saving->store = run_folder_checkpoints(controller->job->output);
    controller->saved_step = controller->step > 0 || setup->saved_state ? controller->step : -1;
    take_up_state(controller, setup->saved_state);
    workers_listen(&controller->workers, (Listener){MESSAGE_SAVED, hear_report, controller});
}

bool saving_wait(Controller *controller, Error *error) {
    Saving *saving = controller->saving;
    REQUIRE(!saving->is_under_way || saving->may_commit);
    while (saving->is_under_way)
        workers_pump(&controller->workers);
    if (saving->has_failed)
        *error = saving->error;
    return !saving->has_failed;
}

void saving_close(Controller *controller) {
    Saving *saving = controller->saving;
    saving_wait(controller, &(Error){0});
    sweeper_join(&saving->sweeper);
    if (controller->job->checkpoint.every > 0 && saving->has_failed &&
        controller->saved_step != controller->step)
        fatal("the job has ended without its last checkpoint");
    manifest_free(&saving->manifest);
    free(saving->assemblers.items);
    free(saving->store);
    free(saving);
    controller->saving = NULL;
}

static bool holds_trained_part(const Placement *placement, int32_t rank) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (role_is_trained(role) && pool_member(&placement->pools[role], rank) >= 0)
            return true;
    return false;
}

static void take_snapshots(Controller *controller) {
    Workers *workers = &controller->workers;
    for (int32_t rank = 0; rank < workers->placement->workers; rank++) {
        if (!holds_trained_part(workers->placement, rank))
            continue;
        workers_ask(workers, (Address){PARTY_WORKER, rank},
                    &(Message){MESSAGE_SAVE, .step = controller->step});
        controller->saving->reports_owed++;
    }
    for (Message answer; workers_next(workers, &answer);)
        message_free(&answer);
}

// The save before it must have ended.
static void begin(Controller *controller, bool is_due) {
    const ControllerSetup *setup = controller->setup;
    Saving *saving = controller->saving;
    run_folder_check(setup->folder);
    sweeper_join(&saving->sweeper);
    manifest_free(&saving->manifest);
    saving->manifest =
        (Manifest){controller->step, .inputs = run_inputs(setup->train->assets, setup->outline->data_hash),
                   .state = describe_state(controller)};
    run_folder_sign(setup->folder, saving->manifest.state);
    saving->is_under_way = true;
    saving->is_due = is_due;
    saving->may_commit = false;
    saving->has_failed = !checkpoint_store_begin(saving->store, controller->step, &saving->error);
    if (!saving->has_failed)
        take_snapshots(controller);
}

// A disk that was full once may have room the next time. But a job that cannot save at all must not go on
// for days. One that has done its last step still tries its export.
static void check_failures(const Controller *controller) {
    enum { PATIENCE = 2 };
    if (controller->saving->failures < PATIENCE || controller->step == controller->job->steps)
        return;
    sweeper_join(&controller->saving->sweeper);
    fatal("%d checkpoints in a row have failed; once that is mended, the same command goes on", PATIENCE);
}

void saving_begin_if_due(Controller *controller, json_t *metrics) {
    int32_t every = controller->job->checkpoint.every;
    if (every == 0 || !controller_is_due(controller, every))
        return;
    controller_enter(controller, "checkpoint");
    saving_wait(controller, &(Error){0});
    check_failures(controller);
    begin(controller, true);
    double stall = controller_enter(controller, "recording");
    if (metrics)
        json_object_set_new(metrics, "time/checkpoint", json_real(stall));
}

void saving_allow_commit(Controller *controller) {
    controller->saving->may_commit = true;
    conclude_if_ready(controller);
    check_failures(controller);
}

bool saving_now(Controller *controller, Error *error) {
    controller_enter(controller, "checkpoint");
    saving_wait(controller, error);
    if (controller->saved_step == controller->step)
        return true;
    begin(controller, false);
    controller->saving->may_commit = true;
    conclude_if_ready(controller);
    return saving_wait(controller, error);
}
