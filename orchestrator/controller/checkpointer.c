#include "orchestrator/controller/checkpointer.h"

#include "base/log.h"
#include "orchestrator/store/run_model.h"

static const char *const range_keys[RANGE_SETS] = {"policy", "flat_policy", "critic"};

// No save begins while it runs, so what it reads stays as it is.
static void *prune(void *context) {
    const Checkpointer *self = context;
    int32_t keep = self->has_failed ? INT32_MAX : self->run->job->checkpoint.keep;
    Error error;
    if (!checkpoint_store_prune(self->store, self->manifest.step, keep, &error))
        log_warning("%s", error.message);
    return NULL;
}

static void join_pruner(Checkpointer *self) {
    if (self->is_pruning)
        pthread_join(self->pruner, NULL);
    self->is_pruning = false;
}

static void report_failure(Checkpointer *self) {
    char *remains = self->saved_step < 0 ? string_clone("the run has none yet")
                                         : string_format("that of step %d is still whole", self->saved_step);
    error_format(&self->error, "the checkpoint of step %d was not saved, and %s: %s",
                 (int)self->manifest.step, remains, self->error.message);
    free(remains);
    log_warning("%s", self->error.message);
}

static void conclude_if_ready(Checkpointer *self) {
    if (!self->is_under_way || self->reports_owed > 0 || !self->may_commit)
        return;
    self->is_under_way = false;
    if (!self->has_failed) {
        run_folder_sync(self->run->setup->folder);
        self->has_failed = !checkpoint_store_commit(self->store, &self->manifest, &self->error);
    }
    if (self->has_failed)
        report_failure(self);
    else
        self->saved_step = (int32_t)self->manifest.step;
    self->failures = self->has_failed ? self->failures + self->is_due : 0;
    self->is_pruning = true;
    if (pthread_create(&self->pruner, NULL, prune, self) != 0)
        fatal("cannot start a thread");
}

// Even after a failure each is told, and reports, so that none is still writing when the folder is removed.
static void start_assembly(Checkpointer *self) {
    Message request = {MESSAGE_ASSEMBLE, .assemble = {.is_cancelled = self->has_failed}};
    for (size_t i = 0; i < self->assemblers.count; i++)
        workers_post(&self->run->workers, self->assemblers.items[i], &request, 0);
    self->reports_owed = (int32_t)self->assemblers.count;
    self->assemblers.count = 0;
}

static bool hear_report(void *context, Message *report) {
    Checkpointer *self = context;
    REQUIRE(self->reports_owed > 0 && report->saved.step == self->manifest.step);
    self->reports_owed--;
    if (!report->failed) {
        json_t *parts = message_json(report);
        REQUIRE(parts_add(&self->manifest.parts, parts));
        json_decref(parts);
    } else if (!self->has_failed) {
        self->has_failed = true;
        error_format(&self->error, "rank %d: %s", report->from.rank, message_error(report));
    }
    if (report->saved.will_assemble)
        PUSH(&self->assemblers, report->from);
    if (self->reports_owed == 0)
        start_assembly(self);
    conclude_if_ready(self);
    return true;
}

void checkpointer_open(Checkpointer *self, Run *run, int64_t *position) {
    const json_t *state = run->setup->saved_state;
    *self = (Checkpointer){run, position, run_folder_checkpoints(run->job->output),
                           .saved_step = run->step > 0 || state ? run->step : -1};
    const json_t *saved = json_object_get(state, "position"); // format 1 has none
    *position = saved ? json_integer_value(saved) : (int64_t)run->step * run->job->rollout.prompts;
    const json_t *ranges = json_object_get(state, "gradient_ranges"); // without them, an update probes
    for (RangeSet set = 0; set < RANGE_SETS; set++)
        run->gradient_ranges[set] = ranges_from_json(json_object_get(ranges, range_keys[set]));
    workers_listen(&run->workers, (Listener){MESSAGE_SAVED, hear_report, self});
}

bool checkpointer_wait(Checkpointer *self, Error *error) {
    REQUIRE(!self->is_under_way || self->may_commit);
    while (self->is_under_way)
        workers_pump(&self->run->workers);
    if (self->has_failed)
        *error = self->error;
    return !self->has_failed;
}

void checkpointer_close(Checkpointer *self) {
    checkpointer_wait(self, &(Error){0});
    join_pruner(self);
    if (self->run->job->checkpoint.every > 0 && self->has_failed && self->saved_step != self->run->step)
        fatal("the job has ended without its last checkpoint");
    manifest_free(&self->manifest);
    free(self->assemblers.items);
    free(self->store);
}

static bool holds_trained_part(const Placement *placement, int32_t rank) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (role_is_trained(role) && pool_member(&placement->pools[role], rank) >= 0)
            return true;
    return false;
}

static void take_snapshots(Checkpointer *self) {
    Workers *workers = &self->run->workers;
    for (int32_t rank = 0; rank < workers->placement->workers; rank++) {
        if (!holds_trained_part(workers->placement, rank))
            continue;
        workers_ask(workers, (Address){PARTY_WORKER, rank},
                    &(Message){MESSAGE_SAVE, .save = {self->run->step}});
        self->reports_owed++;
    }
    workers_wait(workers, NULL);
}

static json_t *describe_state(const Checkpointer *self) {
    json_t *ranges = json_object();
    for (RangeSet set = 0; set < RANGE_SETS; set++)
        if (self->run->gradient_ranges[set].count > 0)
            json_object_set_new(ranges, range_keys[set], ranges_to_json(self->run->gradient_ranges[set]));
    return json_pack("{s:I, s:o}", "position", (json_int_t)*self->position, "gradient_ranges", ranges);
}

// The save before it must have ended.
static void begin(Checkpointer *self, bool is_due) {
    const ControllerSetup *setup = self->run->setup;
    run_folder_check(setup->folder);
    join_pruner(self);
    manifest_free(&self->manifest);
    self->manifest =
        (Manifest){self->run->step, .inputs = run_inputs(setup->train->assets, setup->sizes->data_hash),
                   .state = describe_state(self)};
    run_folder_sign(setup->folder, self->manifest.state);
    self->is_under_way = true;
    self->is_due = is_due;
    self->may_commit = false;
    self->has_failed = !checkpoint_store_begin(self->store, self->run->step, &self->error);
    if (!self->has_failed)
        take_snapshots(self);
}

// A disk that was full once may have room the next time. But a job that cannot save at all must not go on
// for days. One that has done its last step still tries its export.
static void check_failures(Checkpointer *self) {
    enum { PATIENCE = 2 };
    if (self->failures < PATIENCE || self->run->step == self->run->job->steps)
        return;
    join_pruner(self);
    fatal("%d checkpoints in a row have failed; once that is mended, the same command goes on", PATIENCE);
}

bool checkpointer_is_due(const Checkpointer *self) {
    int32_t every = self->run->job->checkpoint.every;
    return every > 0 && run_is_due(self->run, every);
}

void checkpointer_begin(Checkpointer *self, json_t *metrics) {
    run_enter(self->run, RUN_CHECKPOINTING);
    checkpointer_wait(self, &(Error){0});
    check_failures(self);
    begin(self, true);
    double stall = run_enter(self->run, RUN_RECORDING);
    if (metrics)
        json_object_set_new(metrics, "time/checkpoint", json_real(stall));
}

void checkpointer_allow_commit(Checkpointer *self) {
    self->may_commit = true;
    conclude_if_ready(self);
    check_failures(self);
}

bool checkpointer_save_now(Checkpointer *self, Error *error) {
    run_enter(self->run, RUN_CHECKPOINTING);
    checkpointer_wait(self, error);
    if (self->saved_step == self->run->step)
        return true;
    begin(self, false);
    self->may_commit = true;
    conclude_if_ready(self);
    return checkpointer_wait(self, error);
}
