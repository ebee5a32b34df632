#include "bench/controller/stand_ins.h"

#include "envs/pool/call_batch.h"
#include "trainer/packing.h"

#include <math.h>
#include <string.h>

struct StandIn {
    StandIns *all;
    Link *worker, *environments;
    double busy_until;
    int64_t heartbeats;
};

typedef struct {
    Episode episode; // with only its prompt
    int32_t length, version;
    int64_t tag;
} Sample;

static int32_t draw_length(const StandIns *all, int64_t id) {
    const double sigma = 0.6;
    double radius = sqrt(-2 * log(1 - random_unit(random_at((uint64_t)id, 0))));
    double normal = radius * cos(2 * M_PI * random_unit(random_at((uint64_t)id, 1)));
    return (int32_t)fmin(ceil(all->mean_tokens * exp(sigma * normal - sigma * sigma / 2)),
                         all->prompts->job->rollout.max_new_tokens);
}

static void finish_sample(void *context, Buffer *data) {
    StandIn *rank = context;
    const TokenList *text = &rank->all->text;
    Sample sample;
    memcpy(&sample, data->data, sizeof sample);
    Episode *episode = &sample.episode;
    size_t length = (size_t)sample.length,
           start = random_below(random_mix((uint64_t)episode->id), text->count - length);
    episode->tokens =
        memory_resize(episode->tokens, (size_t)episode->prompt_length + length, sizeof(int32_t));
    memcpy(episode->tokens + episode->prompt_length, text->items + start, length * sizeof(int32_t));
    episode->logprobs = NEW(float, length);
    episode->version = sample.version;
    episode->completion_length = sample.length;
    episode->ending = ENDING_EOS;
    message_send(rank->worker, controller_address,
                 &(Message){MESSAGE_SAMPLED, sample.tag, .episodes = episode, .count = 1});
    episode_free(episode);
}

static void sample(StandIn *rank, Message *request) {
    StandIns *all = rank->all;
    double token_seconds = all->seconds.rollout / all->prompts->job->rollout.max_new_tokens;
    for (Episode *episode = request->episodes; episode < request->episodes + request->count; episode++) {
        Sample sample = {*episode, draw_length(all, episode->id), request->sample.version, request->tag};
        *episode = (Episode){0};
        Buffer data = {0};
        buffer_append(&data, &sample, sizeof sample);
        network_after(&all->network, sample.length * token_seconds, finish_sample, rank, &data);
    }
}

static void answer(StandIn *rank, const Message *request) {
    StandIns *all = rank->all;
    const JobRollout *job = &all->prompts->job->rollout;
    int64_t tokens = completion_tokens((MicroBatch){request->episodes, request->count});
    double share = (double)tokens * all->network.ranks / (all->mean_tokens * job->prompts * job->group);
    bool scores = request->kind == MESSAGE_FORWARD;
    rank->busy_until = fmax(rank->busy_until, all->network.now) +
                       share * (scores ? all->seconds.reference : all->seconds.train);
    size_t bytes = scores ? (size_t)tokens * sizeof(float) : 0;
    char *numbers = NEW(char, bytes);
    network_send_after(rank->worker, rank->busy_until - all->network.now, controller_address,
                       &(Message){MESSAGE_DONE, request->tag, request->item, .payload = {numbers, bytes}});
    free(numbers);
}

static void hear(void *rank) {
    for (Message request; network_take(((StandIn *)rank)->worker, &request); message_free(&request)) {
        if (request.kind == MESSAGE_SAMPLE)
            sample(rank, &request);
        else if (request.kind != MESSAGE_HEARTBEAT && request.kind != MESSAGE_QUIT)
            answer(rank, &request);
    }
}

static void reward(void *context) {
    const double seconds = 0.001;
    Link *link = ((StandIn *)context)->environments;
    for (Message request; network_take(link, &request); message_free(&request)) {
        if (request.kind == MESSAGE_QUIT)
            continue;
        double value = (double)(random_at((uint64_t)request.tag, (uint64_t)request.item) % 2);
        json_t *replies =
            json_pack("[{s:s, s:i, s:i, s:[f]}]", "type", "result", "id", 0, "target", 0, "values", value);
        Buffer result = {0};
        call_batch_write_answer(&result, (PoolReport){.workers = 1}, replies);
        network_send_after(
            link, seconds, controller_address,
            &(Message){MESSAGE_RESULT, request.tag, request.item, .payload = {result.data, result.size}});
        buffer_free(&result);
        json_decref(replies);
    }
}

static void beat(void *context, Buffer *data) {
    (void)data;
    StandIn *rank = context;
    message_send(rank->worker, controller_address,
                 &(Message){MESSAGE_HEARTBEAT, .heartbeat = {++rank->heartbeats}});
    network_after(&rank->all->network, HEARTBEAT_SECONDS, beat, rank, NULL);
}

// The data's answers are worked solutions.
static void gather_text(StandIns *self) {
    enum { TOKENS = 1 << 18 };
    for (int64_t position = 0; self->text.count < TOKENS; position++) {
        Prompt prompt = prompts_at(self->prompts, position);
        REQUIRE(tokenizer_encode(self->prompts->assets->tokenizer, prompt.answer, strlen(prompt.answer),
                                 false, &self->text, &(Error){0}));
        prompt_free(&prompt);
    }
}

void stand_ins_start(StandIns *self, int32_t ranks) {
    const double latency = 1e-4;
    gather_text(self);
    Network *network = &self->network;
    network_open(network, ranks, (Dice){0}, latency);
    network_join(network, operator_address, NULL, NULL);
    self->ranks = NEW(StandIn, ranks);
    for (int32_t number = 0; number < ranks; number++) {
        StandIn *rank = &self->ranks[number];
        *rank = (StandIn){self, network_join(network, (Address){PARTY_WORKER, number}, hear, rank),
                          network_join(network, (Address){PARTY_ENVIRONMENTS, number}, reward, rank)};
        network_after(network, (double)number / ranks, beat, rank, NULL);
    }
}

void stand_ins_free(StandIns *self) {
    network_close(&self->network);
    free(self->ranks);
    free(self->text.items);
}
