// The sequence cache: what a model keeps of a sequence's tokens, so that each is computed once. The scheduler
// knows only this interface. Room is counted in pages, which an implementation may fill with anything.
#pragma once

#include "model/batch_builder.h"

// The state of a run of tokens: on the device, on the host or nowhere. An implementation's own follows it.
typedef struct CacheEntry CacheEntry;
struct CacheEntry {
    CacheEntry *parent; // has the tokens before these, or is NULL
    int32_t tokens;     // of its own that have been computed
    int32_t pages;      // that it holds on the device
    bool is_saved;      // its state is on the host
};

typedef struct SequenceCache SequenceCache;

typedef struct {
    // An empty entry that goes on from the end of `parent`, which may be NULL and must outlive it.
    CacheEntry *(*fork)(SequenceCache *cache, CacheEntry *parent);
    void (*remove)(SequenceCache *cache, CacheEntry *entry);
    // The pages that so many of an entry's own tokens take.
    int32_t (*pages_for)(const SequenceCache *cache, int32_t tokens);
    // Gives an entry room for `tokens` on the device, with its state in it. The pages must be free.
    void (*load)(SequenceCache *cache, CacheEntry *entry, int32_t tokens);
    // Moves its state to the host, and frees its pages.
    void (*save)(SequenceCache *cache, CacheEntry *entry);
    // Forgets all but its first `tokens`, and frees the pages that those do not need.
    void (*truncate)(SequenceCache *cache, CacheEntry *entry, int32_t tokens);
    // Adds its next `rows` tokens to the batch that has this number. Its parent must be whole and loaded.
    void (*extend)(CacheEntry *entry, BatchBuilder *batch, int64_t number, const int32_t *tokens,
                   int32_t rows);
    // Every entry must have been removed.
    void (*close)(SequenceCache *cache);
} CacheOps;

struct SequenceCache {
    const CacheOps *ops;
    int32_t total_pages, free_pages;
    int64_t saved_pages; // on the host
};

// The pages that an entry lacks to hold `tokens`.
static inline int32_t cache_lacks(const SequenceCache *cache, const CacheEntry *entry, int32_t tokens) {
    int32_t pages = cache->ops->pages_for(cache, tokens);
    return pages > entry->pages ? pages - entry->pages : 0;
}
