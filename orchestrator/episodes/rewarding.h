// Has the environments score a cohort's episodes.
#pragma once

#include "orchestrator/episodes/cohort.h"
#include "orchestrator/rpc/crew.h"

// For an episode that has ended. It is at STAGE_JUDGING until its verdict is in, and then at STAGE_DONE.
void rewarding_begin(Cohort *cohort, Crew *crew, int32_t index);
// For a MESSAGE_RESULT with the cohort's tag.
void rewarding_take(Cohort *cohort, Crew *crew, const Message *answer);
