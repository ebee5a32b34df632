#include "rollout/eviction.h"

#include <math.h>

// What could leave next for this sample: its own keys, and then its prefix. NULL if neither can.
static KeyRun *idle_keys(Sample *sample, const Sample *spared) {
    if (sample == spared)
        return NULL;
    if (sample->keys.pages.count > 0)
        return &sample->keys;
    Prefix *prefix = sample->prefix;
    bool is_needed = prefix->holders > 0 || (spared && spared->prefix == prefix);
    return !is_needed && prefix->keys.pages.count > 0 ? &prefix->keys : NULL;
}

static bool evict_next(Scheduler *scheduler, Sample *sample, const Sample *spared) {
    KeyRun *keys = idle_keys(sample, spared);
    if (!keys)
        return false;
    sample->prefix->holders -= keys == &sample->keys;
    keys_evict(&scheduler->store, keys);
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
static bool eviction_pays(const Scheduler *scheduler, const Sample *sample, const KeyRun *keys) {
    return seconds_away(scheduler, sample) >
           keys_eviction_seconds(&scheduler->store, keys) * (double)scheduler->running;
}

// Of those worth it, the one that comes back last.
static Sample *parked_victim(Scheduler *scheduler, Need need, const Sample *spared) {
    Sample *victim = NULL;
    for (size_t i = 0; i < scheduler->parked.count; i++) {
        Sample *sample = &scheduler->parked.items[i];
        const KeyRun *keys = idle_keys(sample, spared);
        if (!keys || (need == NEED_WELCOME && !eviction_pays(scheduler, sample, keys)))
            continue;
        if (!victim || seconds_away(scheduler, sample) > seconds_away(scheduler, victim))
            victim = sample;
    }
    return victim;
}

bool evict_idle_keys(Scheduler *scheduler, Need need, const Sample *spared) {
    Sample *victim = scheduler->store.policy == PARKING_KEEP ? NULL : parked_victim(scheduler, need, spared);
    if (victim)
        return evict_next(scheduler, victim, spared);
    for (size_t i = scheduler->samples.count; need == NEED_URGENT && i > scheduler->running; i--)
        if (evict_next(scheduler, &scheduler->samples.items[i - 1], spared))
            return true;
    return false;
}
