// Which of a job's rewards apply to a row.
#pragma once

#include "envs/scores.h"
#include "orchestrator/data/prompt_set.h"

// `row` is NULL for a task.
bool row_rewards_include(const PromptSet *set, const json_t *row, int32_t reward);
// Empty scores for a sample of the row, in which the rewards that apply are pending.
Scores row_rewards_scores(const PromptSet *set, const json_t *row);

bool row_rewards_need_answer(const PromptSet *set, const json_t *row);
// Refuses a row that lacks what its built-in rewards read, or that the job could learn nothing from.
bool row_rewards_check(const PromptSet *set, const json_t *row, Error *error);
