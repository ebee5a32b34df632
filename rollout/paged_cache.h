// The sequence cache of full attention: every token's key and value, in pages of PAGE_TOKENS.
#pragma once

#include "rollout/cache.h"

// Copies whole pages between the device and host memory. A page is known by its first slot.
typedef struct {
    void *(*save)(void *context, const int32_t *pages, int32_t count); // the caller frees the result
    void (*load)(void *context, const int32_t *pages, int32_t count, const void *saved);
    void *context;
} PageMover;

SequenceCache *paged_cache_open(int32_t pages, PageMover mover);
