// Where the keys of a run of tokens are: in pages, in host memory, or nowhere.
#pragma once

#include "rollout/pages.h"
#include "rollout/parking.h"

typedef struct {
    PageList pages;
    int32_t computed;
    void *stash; // the computed keys while they are on the host, when there are no pages
} KeyRun;

// Copies whole pages between the cache and host memory.
typedef struct {
    void *(*save)(void *context, const int32_t *pages, int32_t count); // the caller frees the result
    void (*load)(void *context, const int32_t *pages, int32_t count, const void *stash);
    void *context;
} PageMover;

typedef struct {
    PagePool pool;
    ParkingPolicy policy;
    ParkingCosts costs;
    PageMover mover;
    int64_t host_pages, stashed_pages; // allowed, and in use
} KeyStore;

// Gives the run pages for `tokens`, with its keys in them if it had any, or changes nothing and returns
// false.
bool keys_reserve(KeyStore *store, KeyRun *keys, int32_t tokens);
void keys_forget(KeyStore *store, KeyRun *keys);
// Frees the run's pages, and keeps its keys on the host if the policy and the costs say so.
void keys_evict(KeyStore *store, KeyRun *keys);
// The device's time that evicting the run and getting it back would take.
double keys_eviction_seconds(const KeyStore *store, const KeyRun *keys);
