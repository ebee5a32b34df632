// Keeps a multi-turn episode's tokens and its transcript in step, within the job's limits.
#pragma once

#include "orchestrator/episodes/prompt_group.h"
#include "text/dialogue.h"

// A result is one of those of env_calls_results.
static inline bool result_has_failed(const json_t *result) {
    return json_is_true(json_object_get(result, "failed"));
}

// Puts an environment's first observation, if there is one, into the episode's prompt. False, with the
// reason, if some or all of it had to be left out.
bool turn_text_observe(const DialogueFormat *format, PromptGroup *group, int32_t index, const json_t *result,
                       Error *error);

// Adds the turn that has just been sampled to the transcript.
void turn_text_read(const DialogueFormat *format, PromptGroup *group, int32_t index);

typedef enum {
    JOINING_DONE,
    JOINING_NO_ROOM, // the replies would leave the model no token to write
    JOINING_FAILED,  // the chat template or the tokenizer refused them
} Joining;

// Appends the replies to the last turn's calls, and opens the next turn. Otherwise only the counts change.
// Calls past the results did not run.
Joining turn_text_reply(const DialogueFormat *format, PromptGroup *group, int32_t index,
                        const json_t *results, Error *error);
