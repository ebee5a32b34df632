#include "orchestrator/worker/worker.h"

#include "base/trace.h"
#include "orchestrator/worker/move.h"
#include "orchestrator/worker/sampling.h"
#include "orchestrator/worker/storage.h"
#include "orchestrator/worker/sync.h"
#include "orchestrator/worker/training.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    RankState *rank_state;
    Roles *roles; // the rank state's
    Writer *writer;
    Inbox inbox;
    Error refusal; // of the last move or export
} Worker;

static void sample(Worker *worker, Message *request, Message *answer) {
    (void)answer;
    sampling_serve(worker->roles, &worker->inbox, request);
}

static void score(Worker *worker, Message *request, Message *answer) {
    training_score(worker->roles, request, answer);
}

static void train(Worker *worker, Message *request, Message *answer) {
    training_round(worker->roles, request, answer);
}

static void update(Worker *worker, Message *request, Message *answer) {
    training_update(worker->roles, request, answer);
}

static void publish(Worker *worker, Message *request, Message *answer) {
    (void)request;
    PlanTotals moved = sync_weights(worker->roles);
    answer->sent_bytes = moved.sent_bytes;
    answer->least_bytes = moved.least_bytes;
    if (roles_holds(worker->roles, ROLE_TRAINER))
        answer->weights_hash = optimizer_weights_hash(&worker->roles->optimizers[ROLE_TRAINER]);
}

static void count_progress(void *pulse) {
    ((Pulse *)pulse)->progress++;
}

static void save(Worker *worker, Message *request, Message *answer) {
    (void)answer;
    TrainedPart parts[MAX_TRAINED_PARTS];
    int32_t count = storage_parts(worker->roles, parts);
    writer_save(worker->writer, worker->roles->job, parts, count, request->step,
                (OnProgress){count_progress, &worker->inbox.pulse});
}

static void export(Worker *worker, Message *request, Message *answer) {
    if (storage_export(worker->roles, (ExportStage)request->step, request->active,
                       (OnProgress){count_progress, &worker->inbox.pulse}, &worker->refusal))
        return;
    answer->outcome = EXIT_FAILED;
    answer->payload = (Bytes){worker->refusal.message, strlen(worker->refusal.message)};
}

static void move(Worker *worker, Message *request, Message *answer) {
    Placement target = placement_unpack(request->payload.data, request->payload.size);
    if (!request->outcome)
        writer_release(worker->writer);
    bool ok = request->outcome ? move_try(worker->rank_state, &target, &worker->refusal)
                               : move_to(worker->rank_state, &target, &answer->sent_bytes, &worker->refusal);
    placement_free(&target);
    worker->roles = rank_state_roles(worker->rank_state);
    pulse_watch(&worker->inbox.pulse, gpu_gauge_open(worker->roles->device));
    answer->outcome = !ok;
    if (!ok)
        answer->payload = (Bytes){worker->refusal.message, strlen(worker->refusal.message)};
}

static const struct {
    const char *phase;
    // NULL for what is meant for a sampler, which finished or was recalled before it came.
    void (*serve)(Worker *worker, Message *request, Message *answer);
    bool answers_itself;
} services[] = {
    [MESSAGE_SAMPLE] = {"rollout", sample, .answers_itself = true},
    [MESSAGE_EVALUATE] = {"evaluation", sample, .answers_itself = true},
    [MESSAGE_RECALL] = {"rollout"},
    [MESSAGE_PARK] = {"rollout", .answers_itself = true},
    [MESSAGE_SCORE] = {"reference", score},
    [MESSAGE_TRAIN] = {"training", train},
    [MESSAGE_UPDATE] = {"update", update},
    [MESSAGE_PUBLISH] = {"sync", publish},
    [MESSAGE_SAVE] = {"checkpoint", save},
    [MESSAGE_EXPORT] = {"export", export},
    [MESSAGE_MOVE] = {"rescale", move},
};

// Other threads may still read an earlier name, so each has its own memory.
static const char *name_wait_after(MessageKind kind) {
    static char names[LENGTH(services)][PHASE_BYTES];
    if (!names[kind][0])
        snprintf(names[kind], PHASE_BYTES, "the wait after %s", services[kind].phase);
    return names[kind];
}

static void serve(Worker *worker, Message *request) {
    REQUIRE(request->kind < LENGTH(services));
    fail_set_phase(request->kind == MESSAGE_SCORE ? role_names[request->role]
                                                  : services[request->kind].phase);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (request->kind != MESSAGE_SCORE || request->role != role)
            offloaded_evict(&worker->roles->offloaded[role]);
    Message answer = {MESSAGE_DONE, request->tag, request->item};
    if (services[request->kind].serve) {
        TraceSpan span = trace_begin(TRACK_DEVICE, fail_phase());
        services[request->kind].serve(worker, request, &answer);
        trace_end(span, 0);
    }
    fail_set_phase(name_wait_after(request->kind));
    if (!services[request->kind].answers_itself)
        message_send(worker->inbox.link, controller_address, &answer);
    buffer_free(&answer.body);
}

int worker_serve(RankState *rank_state, Writer *writer, Link *link) {
    Worker worker = {rank_state, rank_state_roles(rank_state), writer};
    inbox_open(&worker.inbox, link, rank_state->job->timeout);
    pulse_watch(&worker.inbox.pulse, gpu_gauge_open(worker.roles->device));
    Message request;
    for (inbox_await(&worker.inbox, &request); request.kind != MESSAGE_QUIT;
         inbox_await(&worker.inbox, &request)) {
        serve(&worker, &request);
        message_free(&request);
    }
    int status = request.outcome;
    message_free(&request);
    inbox_close(&worker.inbox);
    return status;
}
