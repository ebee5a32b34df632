#include "orchestrator/worker/server.h"

#include "base/trace.h"
#include "orchestrator/worker/rescale.h"
#include "orchestrator/worker/sampling.h"
#include "orchestrator/worker/storage.h"
#include "orchestrator/worker/sync.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    RankState *rank_state;
    Worker *worker; // the rank state's
    Writer *writer;
    Inbox inbox;
    Error refusal; // of the last rescale or export
} Server;

static void sample(Server *server, Message *request, Message *answer) {
    (void)answer;
    sampling_serve(server->worker, &server->inbox, request);
}

static void forward(Server *server, Message *request, Message *answer) {
    Worker *worker = server->worker;
    Scorer *scorer = role_is_trained(request->role) ? &worker->trainers[request->role].scorer
                                                    : &worker->scorers[request->role];
    MicroBatch micro = {request->episodes, request->count};
    float *scores =
        scorer_score(scorer, micro, request->forward.waves, (float)worker->job->rollout.temperature);
    if (model_shard(scorer->model) == 0)
        buffer_append(&answer->body, scores, (size_t)completion_tokens(micro) * sizeof *scores);
    answer->payload = (Bytes){answer->body.data, answer->body.size};
    free(scores);
}

static Gradient *gradient_for(Server *server, const Message *request) {
    Gradient *gradient = &server->worker->trainers[request->role].gradient;
    Exponents ranges = exponents_copy(request->payload.data, request->payload.size);
    gradient_begin(gradient, ranges);
    free(ranges.items);
    return gradient;
}

static void train(Server *server, Message *request, Message *answer) {
    const Job *job = server->worker->job;
    Objective objective = {&job->algorithm, (float)job->rollout.temperature, request->train.version,
                           (float)job->critic.clip};
    gradient_for(server, request);
    answer->trained =
        trainer_add(&server->worker->trainers[request->role], (MicroBatch){request->episodes, request->count},
                    request->train.waves, request->train.is_last, &objective);
}

static void update(Server *server, Message *request, Message *answer) {
    Worker *worker = server->worker;
    const JobTrainer *job = &worker->job->trainer;
    AdamSettings settings = {request->update.learning_rate,
                             job->beta1,
                             job->beta2,
                             job->epsilon,
                             job->weight_decay,
                             job->clip_norm,
                             worker->job->lora.b_lr_ratio};
    Optimizer *optimizer = &worker->optimizers[request->role];
    Gradient *gradient = gradient_for(server, request);
    Exponents levels;
    GradientReport report = gradient_end(gradient, optimizer->everyone, request->update.attempt, &levels);
    if (!report.must_repeat && isfinite(report.norm))
        optimizer_update(optimizer, gradient, report.norm, settings);
    answer->updated = report;
    if (optimizer->everyone->member == 0)
        buffer_append(&answer->body, levels.items, exponents_bytes(levels));
    answer->payload = (Bytes){answer->body.data, answer->body.size};
    free(levels.items);
    worker->device->ops->wait(worker->device);
}

static void sync_sampler(Server *server, Message *request, Message *answer) {
    (void)request;
    PlanTotals moved = sync_weights(server->worker);
    answer->synced = (SyncReply){.sent_bytes = moved.sent_bytes, .least_bytes = moved.least_bytes};
    groups_collect_sent(&server->worker->groups, answer->synced.comm_bytes);
    if (worker_holds(server->worker, ROLE_TRAINER))
        answer->synced.weights_hash = optimizer_weights_hash(&server->worker->optimizers[ROLE_TRAINER]);
}

static void count_progress(void *heartbeat) {
    ((HeartbeatThread *)heartbeat)->progress++;
}

static void save(Server *server, Message *request, Message *answer) {
    (void)answer;
    TrainedPart parts[MAX_TRAINED_PARTS];
    int32_t count = storage_parts(server->worker, parts);
    writer_save(server->writer, server->worker->job, parts, count, request->save.step,
                (OnProgress){count_progress, &server->inbox.heartbeat});
}

static void export(Server *server, Message *request, Message *answer) {
    if (storage_export(server->worker, request->export.stage, request->export.sampler_rounded,
                       (OnProgress){count_progress, &server->inbox.heartbeat}, &server->refusal))
        return;
    error_prepend(&server->refusal, "rank %d", server->worker->rank);
    message_fail(answer, &server->refusal);
}

static void rescale(Server *server, Message *request, Message *answer) {
    Placement target = placement_unpack(request->payload.data, request->payload.size);
    if (!request->rescale.is_dry_run)
        writer_release(server->writer);
    bool ok = request->rescale.is_dry_run
                  ? rescale_check(server->rank_state, &target, &server->refusal)
                  : rescale_to(server->rank_state, &target, &answer->rescaled.sent_bytes, &server->refusal);
    placement_free(&target);
    server->worker = server->rank_state->worker;
    heartbeat_watch(&server->inbox.heartbeat, gpu_gauge_open(server->worker->device));
    if (!ok)
        message_fail(answer, &server->refusal);
}

static const struct {
    const char *phase;
    // NULL for what is meant for a sampler, which finished or was recalled before it came.
    void (*serve)(Server *server, Message *request, Message *answer);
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

// An update's sums lie in the memory that the phases share.
static void check_no_update_is_broken_off(const Worker *worker, const Message *request) {
    bool trains = request->kind == MESSAGE_TRAIN || request->kind == MESSAGE_UPDATE;
    for (Role role = 0; role < ROLE_COUNT; role++)
        REQUIRE(!worker->trainers[role].gradient.is_open || (trains && request->role == role));
}

static void serve(Server *server, Message *request) {
    REQUIRE(request->kind < LENGTH(services));
    fail_set_phase(phase_of(request));
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (request->kind != MESSAGE_FORWARD || request->role != role)
            fetched_evict(&server->worker->fetched[role]);
    Message answer = {MESSAGE_DONE, request->tag, request->item};
    if (services[request->kind].serve) {
        check_no_update_is_broken_off(server->worker, request);
        TraceSpan span = trace_begin(TRACK_DEVICE, fail_phase());
        services[request->kind].serve(server, request, &answer);
        trace_end(span, 0);
    }
    fail_set_phase(name_wait_after(request->kind));
    if (!services[request->kind].answers_itself)
        message_send(server->inbox.link, controller_address, &answer);
    buffer_free(&answer.body);
}

int worker_serve(RankState *rank_state, Writer *writer, Link *link) {
    Server server = {rank_state, rank_state->worker, writer};
    inbox_open(&server.inbox, link, rank_state->job->timeout);
    heartbeat_watch(&server.inbox.heartbeat, gpu_gauge_open(server.worker->device));
    Message request;
    for (inbox_await(&server.inbox, &request); request.kind != MESSAGE_QUIT;
         inbox_await(&server.inbox, &request)) {
        serve(&server, &request);
        message_free(&request);
    }
    int status = request.quit.exit_status;
    message_free(&request);
    inbox_close(&server.inbox);
    return status;
}
