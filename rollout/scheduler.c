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

Scheduler scheduler_create(SchedulerLimits limits) {
    REQUIRE(limits.pages >= scheduler_least_pages(limits.length));
    REQUIRE(limits.sequences > 0 && limits.prefill_tokens > 0);
    return (Scheduler){.limits = limits, .store.pool = page_pool_create(limits.pages)};
}

void scheduler_free(Scheduler *scheduler) {
    REQUIRE(scheduler->store.stashed_pages == 0);
    page_pool_free(&scheduler->store.pool);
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
        prefix->length = episode->prompt_length - 1;
    }
    prefix->unfinished++;
    return (Sample){episode, prefix};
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

static void forget_own_keys(Scheduler *scheduler, Sample *sample) {
    sample->prefix->holders -= sample->keys.pages.count > 0;
    keys_forget(&scheduler->store, &sample->keys);
}

static void drop(Scheduler *scheduler, Sample sample) {
    forget_own_keys(scheduler, &sample);
    if (--sample.prefix->unfinished > 0)
        return;
    keys_forget(&scheduler->store, &sample.prefix->keys);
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
    if (scheduler->store.policy == PARKING_HOST || scheduler->store.policy == PARKING_DROP)
        evict_sample(scheduler, sample);
}

void scheduler_release(Scheduler *scheduler, int64_t id) {
    Sample *sample = find_parked(scheduler, id);
    if (sample)
        drop(scheduler, unpark(scheduler, sample));
}

// When pages run out, the youngest sample gives its own up, and computes them again later.
static void grow_running(Scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->running;) {
        Sample *sample = &scheduler->samples.items[i];
        if (keys_reserve(&scheduler->store, &sample->keys, own_length(sample))) {
            i++;
        } else if (!evict_idle_keys(scheduler, NEED_URGENT, NULL)) {
            REQUIRE(scheduler->running > 1 || scheduler->parked.count > 0);
            forget_own_keys(scheduler, &scheduler->samples.items[--scheduler->running]);
            scheduler->preemptions++;
        }
    }
}

static bool make_room_for(Scheduler *scheduler, const Sample *sample) {
    const Prefix *prefix = sample->prefix;
    int32_t needed = pages_missing(&prefix->keys.pages, prefix->length) +
                     pages_missing(&sample->keys.pages, own_length(sample));
    // Room is left for the running ones to grow, or a newcomer would soon be pre-empted.
    size_t headroom = sample->keys.pages.count > 0 ? 0 : scheduler->running / 2;
    // Pages that the policy keeps for parked samples come free in time, so others need not give way.
    bool can_wait =
        scheduler->running > 0 || (scheduler->store.policy == PARKING_KEEP && scheduler->parked.count > 0);
    while ((size_t)needed + headroom > scheduler->store.pool.free.count)
        if (!evict_idle_keys(scheduler, can_wait ? NEED_WELCOME : NEED_URGENT, sample))
            return false;
    return true;
}

static void count_resumed(ParkingCounts *counts, const KeyRun *keys) {
    counts->kept += keys->pages.count > 0;
    counts->restored += keys->stash != NULL;
    counts->recomputed += keys->computed == 0;
}

// While pages are plenty, a sample that has not begun overtakes the further turns. Otherwise the last to
// begin would wait for their tools with nothing left to run beside them.
static void favour_unbegun(Scheduler *scheduler) {
    const PagePool *pool = &scheduler->store.pool;
    Sample *queue = scheduler->samples.items + scheduler->running;
    size_t count = scheduler->samples.count - scheduler->running, at = 0;
    if (pool->free.count <= (size_t)pool->total / 2)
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
            count_resumed(&scheduler->resumed, &sample->keys);
        sample->is_resumed = false;
        sample->prefix->holders += sample->keys.pages.count == 0;
        REQUIRE(keys_reserve(&scheduler->store, &sample->prefix->keys, sample->prefix->length));
        REQUIRE(keys_reserve(&scheduler->store, &sample->keys, own_length(sample)));
    }
}

static int32_t list_pages(Scheduler *scheduler, const KeyRun *keys) {
    return batch_add_pages(&scheduler->batch, keys->pages.items, (int32_t)keys->pages.count);
}

// Returns the rows that it added.
static int32_t add_prefix(Scheduler *scheduler, const Sample *sample, int32_t budget) {
    Prefix *prefix = sample->prefix;
    if (prefix->listed_in == scheduler->batches)
        return 0;
    prefix->listed_in = scheduler->batches;
    prefix->listed_at = list_pages(scheduler, &prefix->keys);
    int32_t done = prefix->keys.computed, rows = SMALLER(prefix->length - done, budget);
    if (rows > 0) {
        Sequence sequence = {.rows = rows, .length = done + rows, .own_pages = prefix->listed_at};
        batch_add_sequence(&scheduler->batch, sequence, sample->episode->tokens + done);
        prefix->keys.computed += rows;
    }
    return rows;
}

static int32_t add_sample(Scheduler *scheduler, Sample *sample, int32_t budget) {
    const Prefix *prefix = sample->prefix;
    int32_t done = prefix->length + sample->keys.computed;
    int32_t rows = SMALLER(own_length(sample) - sample->keys.computed, budget);
    Sequence sequence = {.rows = rows,
                         .length = done + rows,
                         .prefix_length = prefix->length,
                         .prefix_pages = prefix->listed_at,
                         .own_pages = list_pages(scheduler, &sample->keys)};
    batch_add_sequence(&scheduler->batch, sequence, sample->episode->tokens + done);
    sample->keys.computed += rows;
    if (sample->keys.computed == own_length(sample))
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
    for (size_t i = 0; i < scheduler->running; i++) {
        Sample *sample = &scheduler->samples.items[i];
        budget -= add_prefix(scheduler, sample, budget);
        if (sample->prefix->keys.computed == sample->prefix->length)
            budget -= add_sample(scheduler, sample, budget + 1) - 1;
    }
    REQUIRE(scheduler->running > 0 || scheduler->samples.count == 0 || scheduler->parked.count > 0);
    return scheduler->running > 0;
}
