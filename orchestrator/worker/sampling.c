#include "orchestrator/worker/sampling.h"

#include "base/random.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    Episode *episodes;
    int32_t count;
} Delivery;

typedef struct {
    const Worker *worker;
    Inbox *inbox;
    Role role;
    int64_t tag; // of every request that it has taken
    Generation generation;
    VECTOR(Delivery) deliveries;
    Buffer tail; // of a completion, to look for stop strings in
    bool is_recalled;
} Sampler;

// A stop string that was not there a token ago must reach into the last token. Only this turn counts.
static bool ends_with_stop(Sampler *sampler, const Episode *episode, const char *stop) {
    const Tokenizer *tokenizer = sampler->worker->assets->tokenizer;
    const int32_t *tokens = episode_completion(episode);
    size_t stop_size = strlen(stop), size;
    int32_t first = episode->completion_length - 1;
    for (size_t before = 0; first > 0 && !episode_is_given(episode, first - 1) && before < stop_size;
         before += size)
        tokenizer_bytes(tokenizer, tokens[--first], &size);
    buffer_truncate(&sampler->tail, 0);
    for (int32_t i = first; i < episode->completion_length; i++) {
        const char *bytes = tokenizer_bytes(tokenizer, tokens[i], &size);
        buffer_append(&sampler->tail, bytes, size);
    }
    return memmem(buffer_text(&sampler->tail), sampler->tail.size, stop, stop_size) != NULL;
}

// By Box and Muller's transform.
static double drawn_length(const Job *job, const Episode *episode) {
    uint64_t key = random_at(random_at(job->seed, STREAM_LENGTHS), (uint64_t)episode->id);
    double radius = sqrt(-2 * log(1 - random_unit(random_at(key, 0))));
    return job->rollout.tail_median * exp(radius * cos(2 * M_PI * random_unit(random_at(key, 1))));
}

static bool meets_stop(void *context, const Episode *episode) {
    Sampler *sampler = context;
    const Job *job = sampler->worker->job;
    if (job->rollout.tail_median > 0 && episode->completion_length >= drawn_length(job, episode))
        return true;
    TextList stops = job->rollout.stop;
    for (int32_t i = 0; i < stops.count; i++)
        if (ends_with_stop(sampler, episode, stops.items[i]))
            return true;
    return false;
}

// Each episode leaves at once, so that environments score it while the others are sampled.
static void send_sampled(void *context, const Episode *episode) {
    Sampler *sampler = context;
    Scheduler *scheduler = &sampler->generation.scheduler;
    Episode copy = *episode;
    message_send(sampler->inbox->link, controller_address,
                 &(Message){MESSAGE_SAMPLED, sampler->tag,
                            .sampled = {scheduler->preemptions, scheduler->resumed}, .episodes = &copy,
                            .count = 1});
    scheduler->preemptions = 0;
    scheduler->resumed = (ParkingCounts){0};
}

static Sampling sampling_for(Worker *worker, const Message *request) {
    bool is_evaluation = request->sample.is_evaluation;
    const Job *job = worker->job;
    const ModelSource *source = assets_source(worker->assets, request->role);
    int stream = is_evaluation                    ? STREAM_EVALUATION
                 : !role_is_policy(request->role) ? STREAM_GATE
                                                  : STREAM_SAMPLING;
    Sampling sampling = {.key = random_at(job->seed, stream),
                         .temperature =
                             (float)(is_evaluation ? job->eval.temperature : job->rollout.temperature),
                         .keep = {job->rollout.top_k, (float)job->rollout.top_p},
                         .max_new_tokens = job->rollout.max_new_tokens,
                         .eos_ids = source->eos_ids.items,
                         .eos_count = job->rollout.ignore_eos ? 0 : (int32_t)source->eos_ids.count,
                         .version = request->sample.version,
                         .parking = job->rollout.waiting_kv,
                         .host_bytes = job->rollout.host_kv_gib * (1 << 30)};
    if (sampling.temperature < FLT_EPSILON) { // dividing by it could overflow
        sampling.temperature = 1;
        sampling.keep = (Truncation){.top_k = 1, .top_p = 1};
    }
    return sampling;
}

static void take_note(Scheduler *scheduler, ParkingNote note) {
    if (note.seconds == PARKED_FOR_GOOD)
        scheduler_release(scheduler, note.id);
    else
        scheduler_expect(scheduler, note.id, note.now, note.seconds);
}

// Each turn brings the whole episode, so keeping the earlier ones would take memory by the square of the
// turns.
static void add_episode(Generation *generation, Episode *episode) {
    Episode *earlier = scheduler_parked(&generation->scheduler, episode->id);
    generation_add(generation, episode, 1);
    if (earlier)
        episode_free(earlier);
}

static void take_request(Sampler *sampler, Message *request) {
    if (request->kind == MESSAGE_RECALL) {
        sampler->is_recalled = true;
        return;
    }
    REQUIRE(request->tag == sampler->tag);
    if (request->kind == MESSAGE_PARK) {
        take_note(&sampler->generation.scheduler, request->park);
        return;
    }
    REQUIRE(request->kind == MESSAGE_SAMPLE &&
            request->sample.version == sampler->generation.sampling.version);
    for (int32_t i = 0; i < request->count; i++)
        add_episode(&sampler->generation, &request->episodes[i]);
    PUSH(&sampler->deliveries, (Delivery){request->episodes, request->count});
    request->episodes = NULL;
    request->count = 0;
}

static void await_request(Sampler *sampler) {
    Message request;
    inbox_await(sampler->inbox, &request);
    take_request(sampler, &request);
    message_free(&request);
}

// Whatever comes after that is for another service.
static bool is_over(const Sampler *sampler) {
    return sampler->is_recalled || !generation_is_busy(&sampler->generation);
}

// What shard 0 decides for its replica before a batch.
typedef struct {
    int64_t requests; // that it has taken
    ParkingCosts costs;
} Lead;

// Every shard runs the scheduler, so all must take a request before the same batch, and weigh the same
// costs. They get the same requests, and shard 0 says how many have come.
static void take_new_requests(Sampler *sampler) {
    Group *shards = sampler->worker->groups.along[sampler->role][AXIS_TP];
    Lead lead = {.costs = generation_costs(&sampler->generation)};
    for (Message request; shards->member == 0 && !is_over(sampler) && inbox_poll(sampler->inbox, &request);
         lead.requests++) {
        take_request(sampler, &request);
        message_free(&request);
    }
    if (shards->size > 1) {
        Lead *all = NEW(Lead, shards->size);
        shards->ops->share(shards, all, &lead, sizeof lead);
        lead = all[0];
        free(all);
    }
    for (int64_t i = 0; shards->member > 0 && i < lead.requests; i++)
        await_request(sampler);
    sampler->generation.scheduler.parking.costs = lead.costs;
}

void sampling_serve(Worker *worker, Inbox *inbox, Message *request) {
    Sampler sampler = {worker, inbox, request->role, request->tag};
    const Engine *engine = &worker->engines[request->role];
    bool reports = model_shard(engine->model) == 0; // all shards draw the same tokens
    generation_begin(&sampler.generation, engine, sampling_for(worker, request),
                     (SamplingHooks){meets_stop, reports ? send_sampled : NULL, &sampler});
    take_request(&sampler, request);
    while (!is_over(&sampler)) {
        take_new_requests(&sampler);
        inbox->heartbeat.progress++;
        if (!is_over(&sampler) && !generation_step(&sampler.generation))
            await_request(&sampler); // all that could run wait for tools
    }
    generation_end(&sampler.generation);
    if (sampler.is_recalled)
        message_send(inbox->link, controller_address, &(Message){MESSAGE_DONE});
    for (size_t i = 0; i < sampler.deliveries.count; i++)
        episodes_free(sampler.deliveries.items[i].episodes, sampler.deliveries.items[i].count);
    free(sampler.deliveries.items);
    buffer_free(&sampler.tail);
}
