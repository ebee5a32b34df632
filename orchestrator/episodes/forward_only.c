#include "orchestrator/episodes/forward_only.h"

#include "trainer/dealing.h"

#include <string.h>

static const struct {
    Role role;
    size_t field; // of Episode
} outputs[] = {
    [OUTPUT_REFERENCE_LOGPROBS] = {ROLE_REFERENCE, offsetof(Episode, reference_logprobs)},
    [OUTPUT_START_LOGPROBS] = {ROLE_TRAINER, offsetof(Episode, start_logprobs)},
    [OUTPUT_TEACHER_LOGPROBS] = {ROLE_TEACHER, offsetof(Episode, teacher_logprobs)},
    [OUTPUT_VALUES] = {ROLE_CRITIC, offsetof(Episode, values)},
    [OUTPUT_REWARD] = {ROLE_REWARD_MODEL, offsetof(Episode, values)},
};

// An answer's tag is its task, and its item is the first episode of its micro-batch.
static void ask(Workers *workers, ForwardTask task, int32_t tag) {
    Role role = outputs[task.output].role;
    Episode *episodes = NEW(Episode, task.count);
    for (int32_t i = 0; i < task.count; i++) {
        episodes[i] = *task.episodes[i];
        episodes[i].logprobs = NULL; // no scorer reads them, and they would be half of what is sent
    }
    MicroBatchList micro = pack_episodes(episodes, task.count, workers->sizes->micro_tokens);
    Mesh mesh = workers->placement->pools[role].mesh;
    mesh.cp = 1; // teams are for training
    DealList deals = deal_micro_batches(micro, workers->sizes->micro_tokens, mesh);
    for (const Deal *deal = deals.items; deal < deals.items + deals.count; deal++) {
        MicroBatch batch = deal->micro < 0 ? (MicroBatch){episodes, 0} : micro.items[deal->micro];
        Message request = {MESSAGE_FORWARD,
                           tag,
                           (int32_t)(batch.episodes - episodes),
                           .role = role,
                           .forward = {deal->waves},
                           .episodes = batch.episodes,
                           .count = batch.count};
        workers_ask_replica(workers, deal->replica, &request);
    }
    free(deals.items);
    free(micro.items);
    free(episodes);
}

static void take(ForwardTask task, const Message *answer) {
    const char *next = answer->payload.data, *end = next + answer->payload.size;
    for (int32_t i = answer->item; next < end; i++) {
        REQUIRE(i < task.count);
        Episode *episode = task.episodes[i];
        float **field = (float **)((char *)episode + outputs[task.output].field);
        free(*field);
        *field = memory_clone(next, (size_t)episode->completion_length, sizeof(float));
        next += (size_t)episode->completion_length * sizeof(float);
    }
}

void forward_only(Workers *workers, const ForwardTask *tasks, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        ask(workers, tasks[i], i);
    for (Message answer; workers_next(workers, &answer); message_free(&answer))
        if (answer.payload.size > 0) // only a replica's first shard sends the numbers
            take(tasks[answer.tag], &answer);
}
