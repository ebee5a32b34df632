// Takes episodes from one turn to the next: it reads what the model wrote, has the tools called, and appends
// their replies. An episode that makes no call, or meets a limit, goes on to its rewards.
//
// `replica` is the sampler that may hold the group's KV, or -1. It parks an episode after every turn,
// until it is told that there is no other.
#pragma once

#include "orchestrator/episodes/prompt_group.h"
#include "orchestrator/rpc/workers.h"
#include "text/dialogue.h"

typedef struct {
    Workers *workers;
    int64_t channel; // the tag of its requests to samplers
    Role sampler;
    DialogueFormat format;
    json_t *tool_seconds; // by a tool's name: how long its turns have taken of late
    bool has_warned;
} Turns;

// Refuses, before any work, a job with tools that the model's chat template has no place for.
bool turns_check(const Job *job, const Assets *assets, Error *error);

Turns turns_create(Workers *workers, const Prompts *source, int64_t channel, Role sampler);
void turns_free(Turns *turns);

// For a new group. Its episodes are ready at once, unless they have environments to open.
void turns_begin(Turns *turns, PromptGroup *group);
// For a MESSAGE_SAMPLED, once its episode is in the group. One that was recalled becomes ready again.
void turns_take_sample(Turns *turns, PromptGroup *group, int32_t index, int32_t replica,
                       ParkingCounts resumed);
// For a MESSAGE_RESULT. False if it is about rewards.
bool turns_take_result(Turns *turns, PromptGroup *group, int32_t replica, const Message *result);
// For a MESSAGE_TOOL_PROGRESS.
void turns_take_progress(Turns *turns, const PromptGroup *group, int32_t replica, const Message *progress);
