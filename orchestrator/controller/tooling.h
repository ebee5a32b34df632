// The controller's side of tools. Each request gets exactly one MESSAGE_DONE from PARTY_ENVIRONMENTS, whose
// tag is the cohort's position and whose item is the episode's index. An episode has one request at a time.
// Its environment is closed once it has its rewards.
#pragma once

#include "orchestrator/controller/cohort.h"
#include "orchestrator/controller/crew.h"

// Whether each episode must be opened before it is sampled.
bool tooling_has_environments(const Job *job);
// Gives the episode an environment object, and calls its reset(**row). The answer has one result, whose
// content is the observation, or null. The rewards of an episode whose environment failed count as failed.
void tooling_open(Cohort *cohort, Crew *crew, int32_t index);
// `calls` is [{"name": text, "arguments": object}]. They run side by side, except that an environment's
// methods run in order. The answer has a result for each. An unknown name, an exception, a timeout or a
// dead worker is a failed result, whose content is for the model to read.
void tooling_call(Cohort *cohort, Crew *crew, int32_t index, const json_t *calls);
// [{"content": text, "failed": bool}], which the caller releases.
json_t *tooling_results(const Message *answer);
// Any number of MESSAGE_TOOL_PROGRESS, with the same tag and item, may come before the answer. This gives the
// seconds that the tool still expects to take.
double tooling_seconds_left(const Message *progress);
// For a cohort that is given up before its rewards. It has no answer.
void tooling_abandon(Cohort *cohort, Crew *crew);
