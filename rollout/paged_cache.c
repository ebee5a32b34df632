#include "rollout/paged_cache.h"

#include "base/integers.h"

typedef VECTOR(int32_t) PageList;

typedef struct {
    CacheEntry base;
    PageList list;
    void *saved;
    int64_t listed_in; // the last batch that holds its page list, which its forks share,
    int32_t listed_at; // and where
} Entry;

typedef struct {
    SequenceCache base;
    int32_t *free; // [free_pages]
    PageMover mover;
} PagedCache;

static int32_t pages_for(const SequenceCache *cache, int32_t tokens) {
    (void)cache;
    return CEIL_DIV(tokens, PAGE_TOKENS);
}

// No page is copied: a fork begins a page list of its own, even in the middle of its parent's last page.
static CacheEntry *fork_entry(SequenceCache *cache, CacheEntry *parent) {
    (void)cache;
    Entry *entry = NEW(Entry, 1);
    entry->base.parent = parent;
    return &entry->base;
}

static void hold_pages(SequenceCache *base, Entry *entry, int32_t pages) {
    PagedCache *cache = (PagedCache *)base;
    REQUIRE(pages - entry->base.pages <= base->free_pages);
    for (; entry->base.pages < pages; entry->base.pages++)
        PUSH(&entry->list, cache->free[--base->free_pages]);
    for (; entry->base.pages > pages; entry->base.pages--)
        cache->free[base->free_pages++] = entry->list.items[--entry->list.count];
}

static void free_saved(SequenceCache *cache, Entry *entry) {
    cache->saved_pages -= entry->base.is_saved ? pages_for(cache, entry->base.tokens) : 0;
    entry->base.is_saved = false;
    free(entry->saved);
    entry->saved = NULL;
}

static void load(SequenceCache *cache, CacheEntry *base, int32_t tokens) {
    Entry *entry = (Entry *)base;
    PageMover mover = ((PagedCache *)cache)->mover;
    hold_pages(cache, entry, LARGER(pages_for(cache, tokens), base->pages));
    if (!base->is_saved)
        return;
    mover.load(mover.context, entry->list.items, pages_for(cache, base->tokens), entry->saved);
    free_saved(cache, entry);
}

static void save(SequenceCache *cache, CacheEntry *base) {
    Entry *entry = (Entry *)base;
    PageMover mover = ((PagedCache *)cache)->mover;
    entry->saved = mover.save(mover.context, entry->list.items, pages_for(cache, base->tokens));
    base->is_saved = true;
    cache->saved_pages += pages_for(cache, base->tokens);
    hold_pages(cache, entry, 0);
}

static void truncate_entry(SequenceCache *cache, CacheEntry *base, int32_t tokens) {
    REQUIRE(tokens <= base->tokens && (tokens == 0 || !base->is_saved));
    free_saved(cache, (Entry *)base);
    base->tokens = tokens;
    hold_pages(cache, (Entry *)base, pages_for(cache, tokens));
}

static void remove_entry(SequenceCache *cache, CacheEntry *base) {
    truncate_entry(cache, base, 0);
    free(((Entry *)base)->list.items);
    free(base);
}

static int32_t list_pages(CacheEntry *base, BatchBuilder *batch, int64_t number) {
    Entry *entry = (Entry *)base;
    if (entry->listed_in != number)
        entry->listed_at = batch_add_pages(batch, entry->list.items, base->pages);
    entry->listed_in = number;
    return entry->listed_at;
}

static void extend(CacheEntry *entry, BatchBuilder *batch, int64_t number, const int32_t *tokens,
                   int32_t rows) {
    Sequence sequence = {.rows = rows};
    if (entry->parent) {
        sequence.prefix_length = entry->parent->tokens;
        sequence.prefix_pages = list_pages(entry->parent, batch, number);
    }
    entry->tokens += rows;
    sequence.length = sequence.prefix_length + entry->tokens;
    sequence.own_pages = list_pages(entry, batch, number);
    batch_add_sequence(batch, sequence, tokens);
}

static void close_cache(SequenceCache *cache) {
    REQUIRE(cache->free_pages == cache->total_pages && cache->saved_pages == 0);
    free(((PagedCache *)cache)->free);
    free(cache);
}

SequenceCache *paged_cache_open(int32_t pages, PageMover mover) {
    static const CacheOps ops = {fork_entry, remove_entry,   pages_for, load,
                                 save,       truncate_entry, extend,    close_cache};
    PagedCache *cache = NEW(PagedCache, 1);
    *cache = (PagedCache){{&ops, pages, pages}, NEW(int32_t, pages), mover};
    for (int32_t i = 0; i < pages; i++)
        cache->free[i] = (pages - 1 - i) * PAGE_TOKENS;
    return &cache->base;
}
