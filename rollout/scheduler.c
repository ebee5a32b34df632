#include "rollout/scheduler.h"

#include "base/integers.h"
#include "rollout/eviction.h"

#include <string.h>

int32_t scheduler_least_pages(int32_t length) {
    return CEIL_DIV(length, PAGE_TOKENS) + 1; // the prefix's last page is not filled up
}

BatchLimits scheduler_batch_limits(SchedulerLimits limits) {
    return (BatchLimits){.rows = limits.sequences + limits.prefill_tokens,
                         .sequences = 2 * limits.sequences,
                         .pages = limits.pages,
                         .length = limits.length};
}

Scheduler scheduler_create(SchedulerLimits limits, SequenceCache *cache, Parking parking) {
    REQUIRE(limits.pages >= scheduler_least_pages(limits.length));
    REQUIRE(limits.sequences > 0 && limits.prefill_tokens > 0);
    return (Scheduler){limits, cache, parking};
}

void scheduler_free(Scheduler *scheduler) {
    scheduler->cache->ops->close(scheduler->cache);
    batch_free(&scheduler->batch);
    free(scheduler->samples.items);
    free(scheduler->parked.items);
    free(scheduler->draws.items);
}

static bool shares_prefix(const Episode *a, const Episode *b) {
    return a->group == b->group && a->prompt_length == b->prompt_length &&
           memcmp(a->tokens, b->tokens, (size_t)a->prompt_length * sizeof *a->tokens) == 0;
}

static Prefix *prefix_among(const Sample *samples, size_t count, const Episode *episode) {
    while (count-- > 0)
        if (shares_prefix(samples[count].episode, episode))
            return samples[count].prefix;
    return NULL;
}

// With environments, a group's episodes may come one by one, and their prompts may differ.
static Sample new_sample(const Scheduler *scheduler, Episode *episode) {
    Prefix *prefix = prefix_among(scheduler->samples.items, scheduler->samples.count, episode);
    if (!prefix)
        prefix = prefix_among(scheduler->parked.items, scheduler->parked.count, episode);
    if (!prefix) {
        prefix = NEW(Prefix, 1);
        prefix->state = scheduler->cache->ops->fork(scheduler->cache, NULL);
        prefix->length = episode->prompt_length - 1;
    }
    prefix->unfinished++;
    return (Sample){episode, prefix, scheduler->cache->ops->fork(scheduler->cache, prefix->state)};
}

static Sample *find_parked(const Scheduler *scheduler, int64_t id) {
    for (size_t i = 0; i < scheduler->parked.count; i++)
        if (scheduler->parked.items[i].episode->id == id)
            return &scheduler->parked.items[i];
    return NULL;
}

Episode *scheduler_parked(const Scheduler *scheduler, int64_t id) {
    const Sample *sample = find_parked(scheduler, id);
    return sample ? sample->episode : NULL;
}

static Sample unpark(Scheduler *scheduler, Sample *parked) {
    Sample sample = *parked;
    *parked = scheduler->parked.items[--scheduler->parked.count];
    return sample;
}

// A further turn goes before the samples that have not begun: it may hold pages, and is nearer to its end.
static void enqueue(Scheduler *scheduler, Sample sample) {
    PUSH(&scheduler->samples, sample);
    if (!sample.is_resumed)
        return;
    Sample *samples = scheduler->samples.items;
    size_t last = scheduler->samples.count - 1, at = scheduler->running;
    while (at < last && samples[at].is_resumed)
        at++;
    memmove(samples + at + 1, samples + at, (last - at) * sizeof *samples);
    samples[at] = sample;
}

static bool extends(const Episode *longer, const Episode *episode) {
    size_t length = (size_t)episode->prompt_length + (size_t)episode->completion_length;
    return longer->prompt_length == episode->prompt_length &&
           longer->completion_length >= episode->completion_length &&
           memcmp(longer->tokens, episode->tokens, length * sizeof *episode->tokens) == 0;
}

void scheduler_add(Scheduler *scheduler, Episode *episodes, int32_t count) {
    for (Episode *episode = episodes; count-- > 0; episode++) {
        Sample *parked = find_parked(scheduler, episode->id);
        REQUIRE(!parked || extends(episode, parked->episode));
        Sample sample = parked ? unpark(scheduler, parked) : new_sample(scheduler, episode);
        sample.episode = episode;
        sample.is_resumed = episode->turn > 0;
        enqueue(scheduler, sample);
    }
}

static int32_t own_length(const Sample *sample) {
    return 1 + sample->episode->completion_length;
}

static void drop(Scheduler *scheduler, Sample sample) {
    SequenceCache *cache = scheduler->cache;
    sample.prefix->holders -= sample.state->pages > 0;
    cache->ops->remove(cache, sample.state);
    if (--sample.prefix->unfinished > 0)
        return;
    cache->ops->remove(cache, sample.prefix->state);
    free(sample.prefix);
}

void scheduler_drop_all(Scheduler *scheduler) {
    while (scheduler->samples.count > 0)
        drop(scheduler, scheduler->samples.items[--scheduler->samples.count]);
    while (scheduler->parked.count > 0)
        drop(scheduler, scheduler->parked.items[--scheduler->parked.count]);
    scheduler->running = 0;
}

void scheduler_retire(Scheduler *scheduler) {
    size_t kept = 0, running = scheduler->running;
    for (size_t i = 0; i < scheduler->samples.count; i++) {
        Sample sample = scheduler->samples.items[i];
        if (sample.episode->ending == ENDING_NONE) {
            scheduler->samples.items[kept++] = sample;
            continue;
        }
        scheduler->running -= i < running; // it may have been pre-empted before its last token was known
        sample.due = scheduler->now;
        if (scheduler->limits.parks)
            PUSH(&scheduler->parked, sample);
        else
            drop(scheduler, sample);
    }
    scheduler->samples.count = kept;
}

void scheduler_expect(Scheduler *scheduler, int64_t id, double now, double seconds) {
    scheduler->now = now;
    Sample *sample = find_parked(scheduler, id);
    if (!sample)
        return;
    sample->due = now + seconds;
    if (scheduler->parking.policy == PARKING_HOST || scheduler->parking.policy == PARKING_DROP)
        evict_sample(scheduler, sample);
}

void scheduler_release(Scheduler *scheduler, int64_t id) {
    Sample *sample = find_parked(scheduler, id);
    if (sample)
        drop(scheduler, unpark(scheduler, sample));
}

// The youngest sample gives its pages up, and computes them again later.
static void preempt(Scheduler *scheduler) {
    REQUIRE(scheduler->running > 1 || scheduler->parked.count > 0);
    Sample *sample = &scheduler->samples.items[--scheduler->running];
    sample->prefix->holders--;
    scheduler->cache->ops->truncate(scheduler->cache, sample->state, 0);
    scheduler->preemptions++;
}

static void grow_running(Scheduler *scheduler) {
    SequenceCache *cache = scheduler->cache;
    for (size_t i = 0; i < scheduler->running;) {
        Sample *sample = &scheduler->samples.items[i];
        if (cache_lacks(cache, sample->state, own_length(sample)) <= cache->free_pages) {
            cache->ops->load(cache, sample->state, own_length(sample));
            i++;
        } else if (!evict_idle(scheduler, NEED_URGENT, NULL)) {
            preempt(scheduler);
        }
    }
}

static bool make_room_for(Scheduler *scheduler, const Sample *sample) {
    const SequenceCache *cache = scheduler->cache;
    int32_t needed = cache_lacks(cache, sample->prefix->state, sample->prefix->length) +
                     cache_lacks(cache, sample->state, own_length(sample));
    // Room is left for the running ones to grow, or a newcomer would soon be pre-empted.
    int32_t headroom = sample->state->pages > 0 ? 0 : (int32_t)scheduler->running / 2;
    // Pages that the policy keeps for parked samples come free in time, so others need not give way.
    bool can_wait =
        scheduler->running > 0 || (scheduler->parking.policy == PARKING_KEEP && scheduler->parked.count > 0);
    while (needed + headroom > cache->free_pages)
        if (!evict_idle(scheduler, can_wait ? NEED_WELCOME : NEED_URGENT, sample))
            return false;
    return true;
}

static void count_resumed(ParkingCounts *counts, const CacheEntry *state) {
    counts->kept += state->pages > 0;
    counts->restored += state->is_saved;
    counts->recomputed += state->tokens == 0;
}

// While pages are plenty, a sample that has not begun overtakes the further turns. Otherwise the last to
// begin would wait for their tools with nothing left to run beside them.
static void favour_unbegun(Scheduler *scheduler) {
    Sample *queue = scheduler->samples.items + scheduler->running;
    size_t count = scheduler->samples.count - scheduler->running, at = 0;
    if (scheduler->cache->free_pages <= scheduler->cache->total_pages / 2)
        return;
    while (at < count && queue[at].is_resumed)
        at++;
    if (at == count)
        return;
    Sample unbegun = queue[at];
    memmove(queue + 1, queue, at * sizeof *queue);
    queue[0] = unbegun;
}

static void admit_waiting(Scheduler *scheduler) {
    size_t most = SMALLER(scheduler->samples.count, (size_t)scheduler->limits.sequences);
    for (; scheduler->running < most; scheduler->running++) {
        favour_unbegun(scheduler);
        Sample *sample = &scheduler->samples.items[scheduler->running];
        if (!make_room_for(scheduler, sample))
            return;
        if (sample->is_resumed)
            count_resumed(&scheduler->resumed, sample->state);
        sample->is_resumed = false;
        sample->prefix->holders += sample->state->pages == 0;
        scheduler->cache->ops->load(scheduler->cache, sample->prefix->state, sample->prefix->length);
        scheduler->cache->ops->load(scheduler->cache, sample->state, own_length(sample));
    }
}

// Adds what the entry lacks of these tokens, as far as the budget goes. Returns the rows that it added.
static int32_t add_rows(Scheduler *scheduler, CacheEntry *entry, const int32_t *tokens, int32_t count,
                        int32_t budget) {
    int32_t rows = SMALLER(count - entry->tokens, budget);
    if (rows > 0)
        scheduler->cache->ops->extend(entry, &scheduler->batch, scheduler->batches, tokens + entry->tokens,
                                      rows);
    return rows;
}

// Returns what it took of the budget for prefill, in which a sample's first row does not count.
static int32_t add_sample(Scheduler *scheduler, const Sample *sample, int32_t budget) {
    const Prefix *prefix = sample->prefix;
    const int32_t *tokens = sample->episode->tokens;
    int32_t rows = add_rows(scheduler, prefix->state, tokens, prefix->length, budget);
    if (prefix->state->tokens < prefix->length)
        return rows;
    rows +=
        add_rows(scheduler, sample->state, tokens + prefix->length, own_length(sample), budget - rows + 1) -
        1;
    if (sample->state->tokens == own_length(sample))
        PUSH(&scheduler->draws, (Draw){sample->episode, (int32_t)scheduler->batch.tokens.count - 1});
    return rows;
}

bool scheduler_next(Scheduler *scheduler) {
    scheduler_retire(scheduler);
    grow_running(scheduler);
    admit_waiting(scheduler);

    scheduler->batches++;
    batch_clear(&scheduler->batch);
    scheduler->draws.count = 0;
    int32_t budget = scheduler->limits.prefill_tokens;
    for (size_t i = 0; i < scheduler->running; i++)
        budget -= add_sample(scheduler, &scheduler->samples.items[i], budget);
    REQUIRE(scheduler->running > 0 || scheduler->samples.count == 0 || scheduler->parked.count > 0);
    return scheduler->running > 0;
}
