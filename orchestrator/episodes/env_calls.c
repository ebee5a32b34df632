#include "orchestrator/episodes/env_calls.h"

#include "envs/calling.h"

bool env_calls_need_opening(const Job *job) {
    return job->env.catalog.environments != NULL;
}

int64_t env_calls_episode_key(const PromptGroup *group, int32_t index) {
    return group->episodes[index].id * CHANNELS + group->tag % CHANNELS;
}

Address env_calls_address(const PromptGroup *group, const Workers *workers, int32_t index) {
    if (group->env_rank >= 0)
        return (Address){PARTY_ENVIRONMENTS, group->env_rank};
    return workers_environment(workers, index == WHOLE_GROUP ? group->position : group->episodes[index].id);
}

// It takes the batch over.
static void send_calls(PromptGroup *group, Workers *workers, int32_t index, Buffer *batch, int32_t answers) {
    Message request = {MESSAGE_CALLS, group->tag, index, .payload = {batch->data, batch->size}};
    workers_post(workers, env_calls_address(group, workers, index), &request, answers);
    buffer_free(batch);
}

static Caller caller_of(const PromptGroup *group, int32_t index) {
    return (Caller){&group->source->job->env.catalog, env_calls_episode_key(group, index), group->tag,
                    group->prompt.row};
}

void env_calls_open(PromptGroup *group, Workers *workers, int32_t index) {
    group->env_rank = env_calls_address(group, workers, WHOLE_GROUP).rank;
    Buffer batch = {0};
    Caller caller = caller_of(group, index);
    calling_open(&batch, &caller);
    send_calls(group, workers, index, &batch, 1);
}

void env_calls_run_tools(PromptGroup *group, Workers *workers, int32_t index, const json_t *calls) {
    Buffer batch = {0};
    Caller caller = caller_of(group, index);
    for (size_t i = 0; i < json_array_size(calls); i++)
        calling_tool(&batch, &caller, json_array_get(calls, i));
    send_calls(group, workers, index, &batch, 1);
}

void env_calls_close(PromptGroup *group, Workers *workers, int32_t index) {
    Buffer batch = {0};
    Caller caller = caller_of(group, index);
    calling_close(&batch, &caller);
    send_calls(group, workers, index, &batch, 0);
}

json_t *env_calls_results(const Message *answer) {
    json_t *replies = call_batch_read_replies(answer->payload.data, answer->payload.size);
    for (size_t i = 0; i < json_array_size(replies); i++)
        json_array_set_new(replies, i, calling_result(json_array_get(replies, i)));
    return replies;
}
