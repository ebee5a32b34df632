#include "orchestrator/worker/worker.h"

#include "base/random.h"
#include "orchestrator/messages.h"
#include "orchestrator/worker/pulse.h"
#include "orchestrator/worker/storage.h"
#include "orchestrator/worker/sync.h"

#include <float.h>
#include <string.h>

typedef struct {
    Roles *roles;
    Link *link;
    Pulse pulse;
    Buffer tail; // of a completion, to look for stop strings in
} Worker;

// A stop string that was not there a token ago must reach into the last token.
static bool ends_with_stop(Worker *worker, const Episode *episode, const char *stop) {
    const Tokenizer *tokenizer = worker->roles->assets->tokenizer;
    const int32_t *tokens = episode_completion(episode);
    size_t stop_size = strlen(stop), size;
    int32_t first = episode->completion_length - 1;
    for (size_t before = 0; first > 0 && before < stop_size; before += size)
        tokenizer_bytes(tokenizer, tokens[--first], &size);
    buffer_truncate(&worker->tail, 0);
    for (int32_t i = first; i < episode->completion_length; i++) {
        const char *bytes = tokenizer_bytes(tokenizer, tokens[i], &size);
        buffer_append(&worker->tail, bytes, size);
    }
    return memmem(buffer_text(&worker->tail), worker->tail.size, stop, stop_size) != NULL;
}

static bool meets_stop(void *context, const Episode *episode) {
    Worker *worker = context;
    TextList stops = worker->roles->job->rollout.stop;
    for (int32_t i = 0; i < stops.count; i++)
        if (ends_with_stop(worker, episode, stops.items[i]))
            return true;
    return false;
}

// Each episode leaves at once, so that environments score it while the others are sampled.
static void send_sampled(void *context, const Episode *episode) {
    Worker *worker = context;
    Episode copy = *episode;
    message_send(worker->link, controller_address,
                 &(Message){MESSAGE_SAMPLED, .episodes = &copy, .count = 1});
}

static void count_progress(void *context) {
    ((Worker *)context)->pulse.progress++;
}

static Sampling sampling_for(const Roles *roles, bool is_evaluation) {
    const Job *job = roles->job;
    const ModelSource *source = &roles->assets->source;
    Sampling sampling = {.key = random_at(job->seed, is_evaluation ? STREAM_EVALUATION : STREAM_SAMPLING),
                         .temperature =
                             (float)(is_evaluation ? job->eval.temperature : job->rollout.temperature),
                         .keep = {job->rollout.top_k, (float)job->rollout.top_p},
                         .max_new_tokens = job->rollout.max_new_tokens,
                         .eos_ids = source->eos_ids.items,
                         .eos_count = job->rollout.ignore_eos ? 0 : (int32_t)source->eos_ids.count};
    if (sampling.temperature < FLT_EPSILON) { // dividing by it could overflow
        sampling.temperature = 1;
        sampling.keep = (Truncation){.top_k = 1, .top_p = 1};
    }
    return sampling;
}

static void sample(Worker *worker, Message *request, Message *answer) {
    Sampling sampling = sampling_for(worker->roles, request->kind == MESSAGE_EVALUATE);
    const Engine *engine = &worker->roles->engine;
    bool reports = model_shard(engine->model) == 0; // all shards draw the same tokens
    SamplingHooks hooks = {meets_stop, reports ? send_sampled : NULL, count_progress, worker};
    int64_t preemptions = engine_generate(engine, request->episodes, request->count, &sampling, hooks);
    answer->preemptions = reports ? preemptions : 0;
}

static void score(Worker *worker, Message *request, Message *answer) {
    Roles *roles = worker->roles;
    scorer_score(&roles->scorer, (MicroBatch){request->episodes, request->count},
                 (float)roles->job->rollout.temperature);
    answer->episodes = request->episodes;
    answer->count = model_shard(roles->scorer.model) == 0 ? request->count : 0;
}

static void train(Worker *worker, Message *request, Message *answer) {
    const Job *job = worker->roles->job;
    LossSettings settings = {(float)job->algorithm.clip_low, (float)job->algorithm.clip_high,
                             (float)job->algorithm.dual_clip, (float)job->algorithm.kl};
    answer->totals = trainer_round(&worker->roles->trainer, (MicroBatch){request->episodes, request->count},
                                   request->active, (float)job->rollout.temperature, settings);
}

static void update(Worker *worker, Message *request, Message *answer) {
    Roles *roles = worker->roles;
    const JobTrainer *job = &roles->job->trainer;
    AdamSettings settings = {request->learning_rate, job->beta1,        job->beta2,
                             job->epsilon,           job->weight_decay, job->clip_norm};
    answer->gradient_norm = optimizer_update(&roles->optimizer, settings);
    roles->device->ops->wait(roles->device);
}

static void publish(Worker *worker, Message *request, Message *answer) {
    (void)request;
    PlanTotals moved = sync_weights(worker->roles);
    answer->sent_bytes = moved.sent_bytes;
    answer->least_bytes = moved.least_bytes;
    if (roles_holds(worker->roles, ROLE_TRAINER))
        answer->weights_hash = optimizer_weights_hash(&worker->roles->optimizer);
}

static void store(Worker *worker, Message *request, Message *answer) {
    (void)answer;
    Error error;
    if (!(request->kind == MESSAGE_SAVE ? storage_save(worker->roles, request->step, &error)
                                        : storage_export(worker->roles, &error)))
        fatal("%s", error.message);
}

static const struct {
    const char *phase;
    void (*serve)(Worker *worker, Message *request, Message *answer);
} services[] = {
    [MESSAGE_SAMPLE] = {"rollout", sample}, [MESSAGE_EVALUATE] = {"evaluation", sample},
    [MESSAGE_SCORE] = {"reference", score}, [MESSAGE_TRAIN] = {"training", train},
    [MESSAGE_UPDATE] = {"update", update},  [MESSAGE_PUBLISH] = {"sync", publish},
    [MESSAGE_SAVE] = {"checkpoint", store}, [MESSAGE_EXPORT] = {"export", store},
};

// The controller watches over all ranks but its own, so the workers watch over that one.
static void await_request(const Worker *worker, Message *request) {
    Link *link = worker->link;
    double limit = worker->roles->job->timeout;
    while (message_receive(link, link->now(link) + limit + PULSE_SECONDS, request)) {
        if (request->kind != MESSAGE_PULSE)
            return;
        message_free(request);
    }
    fatal("no word for %g s (see the setting `timeout`) from rank 0, which runs the controller", limit);
}

void worker_serve(Roles *roles, Link *link) {
    Worker worker = {roles, link};
    pulse_start(&worker.pulse, link);
    Message request;
    for (await_request(&worker, &request); request.kind != MESSAGE_QUIT; await_request(&worker, &request)) {
        REQUIRE(request.kind < LENGTH(services));
        fail_set_phase(services[request.kind].phase);
        Message answer = {MESSAGE_DONE, request.tag};
        services[request.kind].serve(&worker, &request, &answer);
        message_send(link, controller_address, &answer);
        message_free(&request);
    }
    message_free(&request);
    pulse_stop(&worker.pulse);
    buffer_free(&worker.tail);
}
