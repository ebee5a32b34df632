#include "rollout/scheduler.h"

#include "base/integers.h"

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
    return (Scheduler){.limits = limits, .pool = page_pool_create(limits.pages)};
}

void scheduler_free(Scheduler *scheduler) {
    page_pool_free(&scheduler->pool);
    batch_free(&scheduler->batch);
    free(scheduler->samples.items);
    free(scheduler->draws.items);
}

void scheduler_add(Scheduler *scheduler, Episode *episodes, int32_t count) {
    for (int32_t first = 0, end; first < count; first = end) {
        end = episodes_group_end(episodes, count, first);
        Prefix *prefix = NEW(Prefix, 1);
        *prefix = (Prefix){.length = episodes[first].prompt_length - 1, .unfinished = end - first};
        for (int32_t i = first; i < end; i++)
            PUSH(&scheduler->samples, (Sample){.episode = &episodes[i], .prefix = prefix});
    }
}

static int32_t own_length(const Sample *sample) {
    return 1 + sample->episode->completion_length;
}

static void forget_keys(Scheduler *scheduler, KeyRun *keys) {
    pages_release(&scheduler->pool, &keys->pages);
    keys->computed = 0;
}

static void stop_running(Scheduler *scheduler, Sample *sample) {
    forget_keys(scheduler, &sample->keys);
    sample->prefix->running--;
    scheduler->running--;
}

static void leave_prefix(Scheduler *scheduler, Prefix *prefix) {
    if (--prefix->unfinished > 0)
        return;
    forget_keys(scheduler, &prefix->keys);
    free(prefix);
}

bool scheduler_has_unfinished(const Scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->samples.count; i++)
        if (scheduler->samples.items[i].episode->ending == ENDING_NONE)
            return true;
    return false;
}

void scheduler_drop_all(Scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->samples.count; i++) {
        forget_keys(scheduler, &scheduler->samples.items[i].keys);
        leave_prefix(scheduler, scheduler->samples.items[i].prefix);
    }
    scheduler->samples.count = scheduler->running = 0;
}

static void drop_ended(Scheduler *scheduler) {
    size_t kept = 0;
    for (size_t i = 0; i < scheduler->samples.count; i++) {
        Sample *sample = &scheduler->samples.items[i];
        if (sample->episode->ending == ENDING_NONE) {
            scheduler->samples.items[kept++] = *sample;
            continue;
        }
        stop_running(scheduler, sample);
        leave_prefix(scheduler, sample->prefix);
    }
    scheduler->samples.count = kept;
}

// A prefix keeps its keys for the samples that wait, until others need the room. Samples start in
// order, so only the first that waits can have such a prefix.
static bool evict_idle_prefix(Scheduler *scheduler) {
    if (scheduler->running == scheduler->samples.count)
        return false;
    Prefix *prefix = scheduler->samples.items[scheduler->running].prefix;
    if (prefix->running > 0 || prefix->keys.pages.count == 0)
        return false;
    forget_keys(scheduler, &prefix->keys);
    return true;
}

// When pages run out, the youngest sample gives its own up, and computes them again later.
static void grow_running(Scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->running;) {
        Sample *sample = &scheduler->samples.items[i];
        if (pages_reserve(&scheduler->pool, &sample->keys.pages, own_length(sample))) {
            i++;
            continue;
        }
        if (evict_idle_prefix(scheduler))
            continue;
        REQUIRE(scheduler->running > 1);
        stop_running(scheduler, &scheduler->samples.items[scheduler->running - 1]);
        scheduler->preemptions++;
    }
}

static void admit_waiting(Scheduler *scheduler) {
    size_t most = SMALLER(scheduler->samples.count, (size_t)scheduler->limits.sequences);
    for (; scheduler->running < most; scheduler->running++) {
        Sample *sample = &scheduler->samples.items[scheduler->running];
        Prefix *prefix = sample->prefix;
        int32_t needed = pages_missing(&prefix->keys.pages, prefix->length) +
                         pages_missing(&sample->keys.pages, own_length(sample));
        // Room is left for the running ones to grow, or the newcomer would soon be pre-empted.
        size_t headroom = scheduler->running / 2;
        if ((size_t)needed + headroom > scheduler->pool.free.count)
            return;
        REQUIRE(pages_reserve(&scheduler->pool, &prefix->keys.pages, prefix->length));
        REQUIRE(pages_reserve(&scheduler->pool, &sample->keys.pages, own_length(sample)));
        prefix->running++;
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
    drop_ended(scheduler);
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
    REQUIRE(scheduler->running > 0 || scheduler->samples.count == 0);
    return scheduler->running > 0;
}
