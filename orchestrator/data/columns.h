// The columns of sets whose rows differ. Code that was written for TRL expects each row to have them all.
#pragma once

#include "orchestrator/data/prompt_set.h"

// Whether the job has code that takes a row's columns as its arguments.
bool columns_are_wanted(const Job *job);
// Gives `columns` a null for each column of the set that it lacks.
bool columns_gather(json_t *columns, const PromptSet *set, Error *error);
