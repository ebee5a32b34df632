// The controller's side of tools. Each request gets exactly one MESSAGE_RESULT, with the group's tag, whose
// item is the episode's index. An episode has one request at a time.
#pragma once

#include "orchestrator/episodes/prompt_group.h"
#include "orchestrator/rpc/workers.h"

// Whether each episode must be opened before it is sampled.
bool env_calls_need_opening(const Job *job);
// Gives the episode an environment object, and calls its reset(**row). The answer has one result, whose
// content is the observation, or null.
void env_calls_open(PromptGroup *group, Workers *workers, int32_t index);
// `calls` is [{"name": text, "arguments": object}]. They run side by side, except that an environment's
// methods run in order. The answer has a result for each. An unknown name, an exception, a timeout or a
// dead worker is a failed result, whose content is for the model to read.
void env_calls_run_tools(PromptGroup *group, Workers *workers, int32_t index, const json_t *calls);
// Frees the episode's environment object for another. It has no answer.
void env_calls_close(PromptGroup *group, Workers *workers, int32_t index);

// [{"content": text, "failed": bool}], which the caller releases.
json_t *env_calls_results(const Message *answer);

// What environment workers call an episode. Its id will not do, since evaluation counts from 0 too.
int64_t env_calls_episode_key(const PromptGroup *group, int32_t index);
// Who takes the calls about an episode, or with WHOLE_GROUP about all: the rank that has their environment
// objects, if they have any.
Address env_calls_address(const PromptGroup *group, const Workers *workers, int32_t index);
enum { WHOLE_GROUP = -1 };
