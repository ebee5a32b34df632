#include "orchestrator/worker/worker.h"

#include "base/trace.h"
#include "orchestrator/worker/rescale.h"
#include "orchestrator/worker/sampling.h"
#include "orchestrator/worker/storage.h"
#include "orchestrator/worker/sync.h"

#include <stdio.h>

typedef struct {
    RankState *rank_state;
    Roles *roles; // the rank state's
    Writer *writer;
    Inbox inbox;
    Error refusal; // of the last rescale or export
} Worker;

static void sample(Worker *worker, Message *request, Message *answer) {
    (void)answer;
    sampling_serve(worker->roles, &worker->inbox, request);
}

static void forward(Worker *worker, Message *request, Message *answer) {
    Roles *roles = worker->roles;
    Scorer *scorer = role_is_trained(request->role) ? &roles->trainers[request->role].scorer
                                                    : &roles->scorers[request->role];
    MicroBatch micro = {request->episodes, request->count};
    float *scores = scorer_score(scorer, micro, (float)roles->job->rollout.temperature);
    if (model_shard(scorer->model) == 0)
        buffer_append(&answer->body, scores, (size_t)completion_tokens(micro) * sizeof *scores);
    answer->payload = (Bytes){answer->body.data, answer->body.size};
    free(scores);
}

static void train(Worker *worker, Message *request, Message *answer) {
    const Job *job = worker->roles->job;
    Objective objective = {&job->algorithm, (float)job->rollout.temperature, request->train.version,
                           (float)job->critic.clip};
    answer->trained = trainer_round(&worker->roles->trainers[request->role],
                                    (MicroBatch){request->episodes, request->count},
                                    request->train.active_replicas, &objective);
}

static void update(Worker *worker, Message *request, Message *answer) {
    Roles *roles = worker->roles;
    const JobTrainer *job = &roles->job->trainer;
    AdamSettings settings = {request->update.learning_rate,
                             job->beta1,
                             job->beta2,
                             job->epsilon,
                             job->weight_decay,
                             job->clip_norm,
                             roles->job->lora.b_lr_ratio};
    answer->updated.gradient_norm = optimizer_update(&roles->optimizers[request->role], settings);
    roles->device->ops->wait(roles->device);
}

static void sync_sampler(Worker *worker, Message *request, Message *answer) {
    (void)request;
    PlanTotals moved = sync_weights(worker->roles);
    answer->synced = (SyncReply){.sent_bytes = moved.sent_bytes, .least_bytes = moved.least_bytes};
    if (roles_holds(worker->roles, ROLE_TRAINER))
        answer->synced.weights_hash = optimizer_weights_hash(&worker->roles->optimizers[ROLE_TRAINER]);
}

static void count_progress(void *heartbeat) {
    ((HeartbeatThread *)heartbeat)->progress++;
}

static void save(Worker *worker, Message *request, Message *answer) {
    (void)answer;
    TrainedPart parts[MAX_TRAINED_PARTS];
    int32_t count = storage_parts(worker->roles, parts);
    writer_save(worker->writer, worker->roles->job, parts, count, request->save.step,
                (OnProgress){count_progress, &worker->inbox.heartbeat});
}

static void export(Worker *worker, Message *request, Message *answer) {
    if (storage_export(worker->roles, request->export.stage, request->export.sampler_rounded,
                       (OnProgress){count_progress, &worker->inbox.heartbeat}, &worker->refusal))
        return;
    error_prepend(&worker->refusal, "rank %d", worker->roles->rank);
    message_fail(answer, &worker->refusal);
}

static void rescale(Worker *worker, Message *request, Message *answer) {
    Placement target = placement_unpack(request->payload.data, request->payload.size);
    if (!request->rescale.is_dry_run)
        writer_release(worker->writer);
    bool ok = request->rescale.is_dry_run
                  ? rescale_check(worker->rank_state, &target, &worker->refusal)
                  : rescale_to(worker->rank_state, &target, &answer->rescaled.sent_bytes, &worker->refusal);
    placement_free(&target);
    worker->roles = worker->rank_state->roles;
    heartbeat_watch(&worker->inbox.heartbeat, gpu_gauge_open(worker->roles->device));
    if (!ok)
        message_fail(answer, &worker->refusal);
}

static const struct {
    const char *phase;
    // NULL for what is meant for a sampler, which finished or was recalled before it came.
    void (*serve)(Worker *worker, Message *request, Message *answer);
    bool answers_itself;
} services[] = {
    [MESSAGE_SAMPLE] = {"rollout", sample, .answers_itself = true},
    [MESSAGE_RECALL] = {"rollout"},
    [MESSAGE_PARK] = {"rollout", .answers_itself = true},
    [MESSAGE_FORWARD] = {"reference", forward},
    [MESSAGE_TRAIN] = {"training", train},
    [MESSAGE_UPDATE] = {"update", update},
    [MESSAGE_SYNC] = {"sync", sync_sampler},
    [MESSAGE_SAVE] = {"checkpoint", save},
    [MESSAGE_EXPORT] = {"export", export},
    [MESSAGE_RESCALE] = {"rescale", rescale},
};

// Other threads may still read an earlier name, so each has its own memory.
static const char *name_wait_after(MessageKind kind) {
    static char names[LENGTH(services)][PHASE_BYTES];
    if (!names[kind][0])
        snprintf(names[kind], PHASE_BYTES, "the wait after %s", services[kind].phase);
    return names[kind];
}

static const char *phase_of(const Message *request) {
    if (request->kind == MESSAGE_SAMPLE && request->sample.is_evaluation)
        return "evaluation";
    return request->kind == MESSAGE_FORWARD ? role_names[request->role] : services[request->kind].phase;
}

static void serve(Worker *worker, Message *request) {
    REQUIRE(request->kind < LENGTH(services));
    fail_set_phase(phase_of(request));
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (request->kind != MESSAGE_FORWARD || request->role != role)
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
    Worker worker = {rank_state, rank_state->roles, writer};
    inbox_open(&worker.inbox, link, rank_state->job->timeout);
    heartbeat_watch(&worker.inbox.heartbeat, gpu_gauge_open(worker.roles->device));
    Message request;
    for (inbox_await(&worker.inbox, &request); request.kind != MESSAGE_QUIT;
         inbox_await(&worker.inbox, &request)) {
        serve(&worker, &request);
        message_free(&request);
    }
    int status = request.quit.exit_status;
    message_free(&request);
    inbox_close(&worker.inbox);
    return status;
}
