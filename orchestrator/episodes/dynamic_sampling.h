// Which groups dynamic sampling passes over.
#pragma once

#include "orchestrator/episodes/prompt_group.h"

// Whether its scored samples all have one reward, leaving out penalties for length: answers that are all
// wrong teach nothing about being right, however their lengths differ.
bool dynamic_sampling_drops(const PromptGroup *group);
