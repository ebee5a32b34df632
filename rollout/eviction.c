#include "rollout/eviction.h"

#include <math.h>

static double seconds_to_copy(const Scheduler *scheduler, const CacheEntry *entry) {
    return 2 * scheduler->parking.costs.copy_page *
           scheduler->cache->ops->pages_for(scheduler->cache, entry->tokens);
}

static double seconds_to_compute(const Scheduler *scheduler, const CacheEntry *entry) {
    return scheduler->parking.costs.compute_token * entry->tokens;
}

// A copy counts as free until one has been measured, so the first eviction measures it.
static bool goes_to_host(const Scheduler *scheduler, const CacheEntry *entry) {
    const SequenceCache *cache = scheduler->cache;
    Parking parking = scheduler->parking;
    if (entry->tokens == 0 ||
        cache->saved_pages + cache->ops->pages_for(cache, entry->tokens) > parking.host_pages)
        return false;
    if (parking.policy == PARKING_AUTO)
        return seconds_to_copy(scheduler, entry) <= seconds_to_compute(scheduler, entry);
    return parking.policy == PARKING_HOST;
}

// What could leave next for this sample: its own state, and then its prefix's. NULL if neither can.
static CacheEntry *idle_state(const Sample *sample, const Sample *spared) {
    if (sample == spared)
        return NULL;
    if (sample->state->pages > 0)
        return sample->state;
    const Prefix *prefix = sample->prefix;
    bool is_needed = prefix->holders > 0 || (spared && spared->prefix == prefix);
    return !is_needed && prefix->state->pages > 0 ? prefix->state : NULL;
}

static bool evict_next(Scheduler *scheduler, Sample *sample, const Sample *spared) {
    SequenceCache *cache = scheduler->cache;
    CacheEntry *entry = idle_state(sample, spared);
    if (!entry)
        return false;
    sample->prefix->holders -= entry == sample->state;
    if (goes_to_host(scheduler, entry))
        cache->ops->save(cache, entry);
    else
        cache->ops->truncate(cache, entry, 0);
    return true;
}

void evict_sample(Scheduler *scheduler, Sample *sample) {
    while (evict_next(scheduler, sample, NULL)) {
    }
}

// A tool that is late is expected to take as long again.
static double seconds_away(const Scheduler *scheduler, const Sample *sample) {
    return fabs(sample->due - scheduler->now);
}

// An eviction holds up every running sample, and lets one more run for as long as the pages would lie idle.
static bool eviction_pays(const Scheduler *scheduler, const Sample *sample, const CacheEntry *entry) {
    double seconds =
        (goes_to_host(scheduler, entry) ? seconds_to_copy : seconds_to_compute)(scheduler, entry);
    return seconds_away(scheduler, sample) > seconds * (double)scheduler->running;
}

// Of those worth it, the one that comes back last.
static Sample *parked_victim(Scheduler *scheduler, Need need, const Sample *spared) {
    Sample *victim = NULL;
    for (size_t i = 0; i < scheduler->parked.count; i++) {
        Sample *sample = &scheduler->parked.items[i];
        const CacheEntry *entry = idle_state(sample, spared);
        if (!entry || (need == NEED_WELCOME && !eviction_pays(scheduler, sample, entry)))
            continue;
        if (!victim || seconds_away(scheduler, sample) > seconds_away(scheduler, victim))
            victim = sample;
    }
    return victim;
}

bool evict_idle(Scheduler *scheduler, Need need, const Sample *spared) {
    Sample *victim =
        scheduler->parking.policy == PARKING_KEEP ? NULL : parked_victim(scheduler, need, spared);
    if (victim)
        return evict_next(scheduler, victim, spared);
    for (size_t i = scheduler->samples.count; need == NEED_URGENT && i > scheduler->running; i--)
        if (evict_next(scheduler, &scheduler->samples.items[i - 1], spared))
            return true;
    return false;
}
