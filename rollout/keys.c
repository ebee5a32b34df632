#include "rollout/keys.h"

#include "base/integers.h"

static int32_t filled_pages(const KeyRun *keys) {
    return CEIL_DIV(keys->computed, PAGE_TOKENS);
}

static void free_stash(KeyStore *store, KeyRun *keys) {
    store->stashed_pages -= keys->stash ? filled_pages(keys) : 0;
    free(keys->stash);
    keys->stash = NULL;
}

bool keys_reserve(KeyStore *store, KeyRun *keys, int32_t tokens) {
    if (!pages_reserve(&store->pool, &keys->pages, tokens))
        return false;
    if (keys->stash) {
        store->mover.load(store->mover.context, keys->pages.items, filled_pages(keys), keys->stash);
        free_stash(store, keys);
    }
    return true;
}

void keys_forget(KeyStore *store, KeyRun *keys) {
    pages_release(&store->pool, &keys->pages);
    free_stash(store, keys);
    keys->computed = 0;
}

static double seconds_to_copy(const KeyStore *store, const KeyRun *keys) {
    return 2 * store->costs.copy_page * filled_pages(keys);
}

static double seconds_to_compute(const KeyStore *store, const KeyRun *keys) {
    return store->costs.compute_token * keys->computed;
}

// A copy counts as free until one has been measured, so the first eviction measures it.
static bool goes_to_host(const KeyStore *store, const KeyRun *keys) {
    if (keys->computed == 0 || store->stashed_pages + filled_pages(keys) > store->host_pages)
        return false;
    if (store->policy == PARKING_AUTO)
        return seconds_to_copy(store, keys) <= seconds_to_compute(store, keys);
    return store->policy == PARKING_HOST;
}

void keys_evict(KeyStore *store, KeyRun *keys) {
    if (keys->pages.count == 0)
        return;
    if (goes_to_host(store, keys)) {
        keys->stash = store->mover.save(store->mover.context, keys->pages.items, filled_pages(keys));
        store->stashed_pages += filled_pages(keys);
    } else {
        keys->computed = 0;
    }
    pages_release(&store->pool, &keys->pages);
}

double keys_eviction_seconds(const KeyStore *store, const KeyRun *keys) {
    return goes_to_host(store, keys) ? seconds_to_copy(store, keys) : seconds_to_compute(store, keys);
}
