#include "orchestrator/episodes/forward_only.h"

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

// An answer's tag is its task, and its item is the first episode of its micro-batch. Replicas with sharded
// weights pass together, so their last round is filled up with empty micro-batches.
static void ask(Workers *workers, ForwardTask task, int32_t tag) {
    Role role = outputs[task.output].role;
    Episode *episodes = NEW(Episode, task.count);
    for (int32_t i = 0; i < task.count; i++)
        episodes[i] = *task.episodes[i];
    MicroBatchList micro = pack_episodes(episodes, task.count, job_sizes_micro_tokens(workers->sizes, role));
    int32_t replicas = workers_replicas(workers, role), batches = (int32_t)micro.count;
    bool in_rounds = workers->placement->pools[role].mesh.partitioned;
    for (int32_t i = 0; i < (in_rounds ? ROUND_UP(batches, replicas) : batches); i++) {
        MicroBatch batch = i < batches ? micro.items[i] : (MicroBatch){episodes, 0};
        Message request = {MESSAGE_FORWARD,
                           tag,
                           (int32_t)(batch.episodes - episodes),
                           .role = role,
                           .episodes = batch.episodes,
                           .count = batch.count};
        workers_ask_replica(workers, i % replicas, &request);
    }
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
