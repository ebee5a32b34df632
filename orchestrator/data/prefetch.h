// Makes prompts on a thread of its own before they are needed, so that no sampler waits for the template and
// the tokenizer.
#pragma once

#include "orchestrator/data/prompts.h"

typedef struct Prefetch Prefetch;

// It begins at `position`, and stays up to `depth` prompts ahead.
Prefetch *prefetch_start(const Prompts *prompts, int64_t position, int32_t depth);
// The same as prompts_at of the next position.
Prompt prefetch_next(Prefetch *prefetch);
// NULL is fine.
void prefetch_stop(Prefetch *prefetch);
