// Has the environments score a group's episodes.
#pragma once

#include "orchestrator/episodes/prompt_group.h"
#include "orchestrator/rpc/workers.h"

// For an episode that has ended. It is at STAGE_REWARDING until its scores are in, and then at STAGE_DONE.
void rewarding_begin(PromptGroup *group, Workers *workers, int32_t index);
// For a MESSAGE_RESULT with the group's tag.
void rewarding_take(PromptGroup *group, Workers *workers, const Message *answer);
