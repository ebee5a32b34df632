// Runs the scheduler against a cache that stores, in place of a key, a hash of the text up to its
// position. A row that sees a wrong, stale or missing key then stands out.
#include "base/integers.h"
#include "base/random.h"
#include "rollout/paged_cache.h"
#include "rollout/scheduler.h"
#include "tests/support/suite.h"

// Check's own assertions write to a file each time that they pass, which is too slow here.
#define EXPECT(condition) ((condition) ? (void)0 : ck_abort_msg("%s does not hold", #condition))

enum { SEEDS = 60, MOST_PROMPT = 100, MOST_COMPLETION = 100, MOST_EPISODES = 30 };

typedef struct {
    uint64_t seed, draws;
    SchedulerLimits limits;
    Episode *episodes;
    int32_t count;
    int32_t goals[MOST_EPISODES]; // the length at which each completion ends
    uint64_t *cache;              // [slots]
    int64_t *written_in;          // [slots] the last batch that wrote there
    int64_t least_rows;           // with each prompt computed once
    int64_t rows, batches, preemptions;
    // For samples of several turns.
    ParkingPolicy policy;
    ParkingCosts costs;
    int64_t host_pages, recall_at;
    int64_t back_at[MOST_EPISODES]; // the round in which a parked one returns, or 0
    bool is_released[MOST_EPISODES];
    int64_t further_turns;
    ParkingCounts resumed;
} Trial;

static int32_t pick(Trial *trial, int32_t least, int32_t most) {
    return least + (int32_t)random_below(random_at(trial->seed, trial->draws++), (uint64_t)most - least + 1);
}

// Half of all lengths lie at the edge of a page.
static int32_t pick_length(Trial *trial, int32_t most) {
    if (pick(trial, 0, 1))
        return pick(trial, 1, most);
    int32_t edge = pick(trial, 0, 2) * PAGE_TOKENS, length = edge + pick(trial, -1, 2);
    return LARGER(length, 1);
}

static void add_group(Trial *trial, int32_t group) {
    int32_t prompt[MOST_PROMPT], length = pick_length(trial, MOST_PROMPT);
    for (int32_t i = 0; i < length; i++)
        prompt[i] = pick(trial, 0, 999);
    trial->least_rows += length - 1;
    for (int32_t members = pick(trial, 1, 5); members > 0; members--) {
        int32_t id = trial->count++, goal = pick_length(trial, MOST_COMPLETION);
        trial->episodes[id] = episode_create(id, group, prompt, length);
        trial->goals[id] = goal;
        trial->least_rows += goal;
        trial->limits.length = LARGER(trial->limits.length, length + goal);
    }
}

static Trial trial_create(int seed) {
    Trial trial = {(uint64_t)seed, .episodes = NEW(Episode, MOST_EPISODES)};
    for (int32_t groups = pick(&trial, 1, 6); groups > 0; groups--)
        add_group(&trial, groups);
    trial.limits.sequences = pick(&trial, 1, MOST_EPISODES);
    trial.limits.prefill_tokens = pick_length(&trial, 300);
    trial.limits.pages = scheduler_least_pages(trial.limits.length);
    return trial;
}

static int32_t slot_of(const Batch *batch, const Sequence *sequence, int32_t position) {
    bool in_prefix = position < sequence->prefix_length;
    int32_t offset = in_prefix ? position : position - sequence->prefix_length;
    int32_t entry = (in_prefix ? sequence->prefix_pages : sequence->own_pages) + offset / PAGE_TOKENS;
    EXPECT(entry < batch->page_count);
    return batch->pages[entry] + offset % PAGE_TOKENS;
}

static void write_keys(Trial *trial, const Batch *batch, const Sequence *sequence) {
    for (int32_t i = 0; i < sequence->rows; i++) {
        int32_t row = sequence->first_row + i, position = sequence->length - sequence->rows + i;
        int32_t slot = batch->slots[row];
        EXPECT(batch->positions[row] == position && slot == slot_of(batch, sequence, position));
        EXPECT(slot >= 0 && slot < trial->limits.pages * PAGE_TOKENS);
        EXPECT(trial->written_in[slot] != trial->batches);
        uint64_t before = position > 0 ? trial->cache[slot_of(batch, sequence, position - 1)] : 0;
        trial->cache[slot] = random_at(before, (uint64_t)batch->tokens[row]);
        trial->written_in[slot] = trial->batches;
    }
}

static void take_draw(Trial *trial, const Batch *batch, Draw draw) {
    const Sequence *sequence = batch->sequences;
    while (sequence->first_row + sequence->rows <= draw.row)
        sequence++;
    Episode *episode = draw.episode;
    EXPECT(episode->ending == ENDING_NONE && draw.row == sequence->first_row + sequence->rows - 1);
    EXPECT(sequence->length == episode->prompt_length + episode->completion_length);
    uint64_t key = 0;
    for (int32_t position = 0; position < sequence->length; position++) {
        key = random_at(key, (uint64_t)episode->tokens[position]);
        EXPECT(trial->cache[slot_of(batch, sequence, position)] == key);
    }
    episode_append(episode, pick(trial, 0, 999), 0, 0);
    if (episode->completion_length == trial->goals[episode->id])
        episode->ending = ENDING_LENGTH;
    else if (trial->limits.parks && pick(trial, 0, 15) == 0)
        episode->ending = ENDING_EOS;
}

static void compute_batch(Trial *trial, const Scheduler *scheduler) {
    Batch batch = batch_view(&scheduler->batch, scheduler_batch_limits(trial->limits)); // checks the limits
    EXPECT(batch.rows > 0 && scheduler->draws.count <= (size_t)trial->limits.sequences);
    trial->batches++;
    trial->rows += batch.rows;
    for (int32_t i = 0; i < batch.sequence_count; i++)
        write_keys(trial, &batch, &batch.sequences[i]);
    for (size_t i = 0; i < scheduler->draws.count; i++)
        take_draw(trial, &batch, scheduler->draws.items[i]);
}

static void *save_pages(void *context, const int32_t *pages, int32_t count) {
    Trial *trial = context;
    uint64_t *stash = NEW(uint64_t, count * PAGE_TOKENS);
    for (int32_t i = 0; i < count * PAGE_TOKENS; i++) {
        uint64_t *slot = &trial->cache[pages[i / PAGE_TOKENS] + i % PAGE_TOKENS];
        stash[i] = *slot;
        *slot = 0;
    }
    return stash;
}

static void load_pages(void *context, const int32_t *pages, int32_t count, const void *stash) {
    Trial *trial = context;
    for (int32_t i = 0; i < count * PAGE_TOKENS; i++)
        trial->cache[pages[i / PAGE_TOKENS] + i % PAGE_TOKENS] = ((const uint64_t *)stash)[i];
}

static void give_reply(Trial *trial, Scheduler *scheduler, Episode *episode) {
    int32_t reply = pick(trial, 0, 999), room = trial->goals[episode->id] - episode->completion_length - 1;
    for (int32_t count = pick(trial, 0, SMALLER(room, 40)); count > 0; count--)
        episode_append_given(episode, &reply, 1);
    episode->turn++;
    episode->ending = ENDING_NONE;
    trial->further_turns++;
    scheduler_add(scheduler, episode, 1);
}

// Plays the controller and the tools, which take any number of rounds, whatever they promise.
static void serve_parked(Trial *trial, Scheduler *scheduler, int64_t round) {
    scheduler_retire(scheduler);
    for (int32_t id = 0; id < trial->count; id++) {
        Episode *episode = &trial->episodes[id];
        if (episode->ending == ENDING_NONE || trial->is_released[id] || pick(trial, 0, 2) == 0)
            continue;
        if (episode->ending == ENDING_LENGTH) {
            scheduler_release(scheduler, id);
            trial->is_released[id] = true;
        } else if (trial->back_at[id] == 0 || round < trial->back_at[id]) {
            trial->back_at[id] = trial->back_at[id] ? trial->back_at[id] : round + pick(trial, 1, 20);
            scheduler_expect(scheduler, id, (double)round, pick(trial, 0, 20));
        } else {
            trial->back_at[id] = 0;
            give_reply(trial, scheduler, episode);
        }
    }
    EXPECT(scheduler->cache->saved_pages <= trial->host_pages);
}

static void run_rounds(Trial *trial, Scheduler *scheduler) {
    for (int64_t round = 1; scheduler->samples.count + scheduler->parked.count > 0; round++) {
        EXPECT(round <= (int64_t)trial->count * trial->limits.length * (trial->limits.parks ? 10 : 1) + 100);
        if (round == trial->recall_at)
            scheduler_drop_all(scheduler);
        if (scheduler_next(scheduler))
            compute_batch(trial, scheduler);
        else
            EXPECT(scheduler->samples.count == 0 || trial->policy == PARKING_KEEP);
        if (trial->limits.parks && round != trial->recall_at)
            serve_parked(trial, scheduler, round);
    }
}

static Scheduler scheduler_of(SchedulerLimits limits, Trial *trial, Parking parking) {
    return scheduler_create(
        limits, paged_cache_open(limits.pages, (PageMover){save_pages, load_pages, trial}), parking);
}

// Frees all but the counts.
static void trial_run(Trial *trial) {
    size_t slots = (size_t)trial->limits.pages * PAGE_TOKENS;
    trial->cache = NEW(uint64_t, slots);
    trial->written_in = NEW(int64_t, slots);
    Scheduler scheduler =
        scheduler_of(trial->limits, trial, (Parking){trial->policy, trial->host_pages, trial->costs});
    scheduler_add(&scheduler, trial->episodes, trial->count);
    run_rounds(trial, &scheduler);
    for (int32_t i = 0; i < trial->count && !trial->recall_at; i++)
        EXPECT(trial->episodes[i].completion_length == trial->goals[i]);
    EXPECT(scheduler.cache->free_pages == trial->limits.pages);
    trial->preemptions = scheduler.preemptions;
    trial->resumed = scheduler.resumed;
    scheduler_free(&scheduler);
    episodes_free(trial->episodes, trial->count);
    free(trial->cache);
    free(trial->written_in);
}

static Trial parking_trial(int seed, ParkingPolicy policy) {
    Trial trial = trial_create(seed);
    trial.limits.parks = true;
    trial.policy = policy;
    trial.host_pages = INT32_MAX;
    return trial;
}

START_TEST(with_room_for_all_no_position_is_computed_twice) {
    Trial trial = trial_create(_i);
    trial.limits.pages *= trial.count + 1;
    trial.limits.sequences = trial.count;
    trial_run(&trial);
    ck_assert_int_eq(trial.preemptions, 0);
    ck_assert_int_eq(trial.rows, trial.least_rows);
}

START_TEST(a_prompt_is_computed_once_though_its_samples_take_turns) {
    Trial trial = trial_create(_i);
    trial.limits.pages *= trial.count + 1;
    trial.limits.sequences = 1 + _i % 4;
    trial_run(&trial);
    ck_assert_int_eq(trial.preemptions, 0);
    ck_assert_int_eq(trial.rows, trial.least_rows);
}

START_TEST(every_sample_ends_with_few_pages_or_the_fewest) {
    int64_t preemptions = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        Trial trial = trial_create(seed);
        trial.limits.pages += _i * _i;
        trial_run(&trial);
        preemptions += trial.preemptions;
    }
    ck_assert_int_gt(preemptions, 0);
}

START_TEST(with_room_for_all_each_policy_does_what_it_says) {
    for (ParkingPolicy policy = PARKING_AUTO; policy <= PARKING_DROP; policy++) {
        Trial trial = parking_trial(_i, policy);
        trial.limits.pages *= trial.count + 1;
        trial_run(&trial);
        ParkingCounts counts = trial.resumed;
        ck_assert_int_eq(policy == PARKING_DROP   ? counts.recomputed
                         : policy == PARKING_HOST ? counts.restored
                                                  : counts.kept,
                         trial.further_turns);
        ck_assert(policy == PARKING_DROP || trial.rows == trial.least_rows);
    }
}

START_TEST(parked_pages_neither_deadlock_nor_leak) {
    ParkingCounts sum = {0};
    for (int seed = 0; seed < SEEDS; seed++) {
        Trial trial = parking_trial(seed, (ParkingPolicy)_i);
        trial.limits.pages += seed % 4 * (seed % 4);
        trial.host_pages = pick(&trial, 0, 12);
        trial.costs = (ParkingCosts){.copy_page = 0.01 * pick(&trial, 0, 30), .compute_token = 0.01};
        trial.recall_at = seed % 5 == 0 ? pick(&trial, 1, 60) : 0;
        trial_run(&trial);
        sum = parking_counts_sum(sum, trial.resumed);
    }
    ck_assert(_i != PARKING_AUTO || (sum.kept > 0 && sum.restored > 0 && sum.recomputed > 0));
    ck_assert(_i != PARKING_KEEP || (sum.kept > 0 && sum.restored == 0));
}

// One sample runs, two are parked, and a fourth wants their pages.
START_TEST(auto_evicts_the_latest_sample_if_that_pays_and_in_the_cheaper_way) {
    static const struct {
        double seconds[2];
        ParkingCosts costs;
        int evicted;
        bool to_host;
    } cases[] = {{{5, 9}, {0.1, 1}, 1, true}, {{9, 5}, {1, 0.1}, 0, false}, {{0.1, 0.15}, {0.1, 1}, -1}};
    int32_t token = 0;
    Episode episodes[4];
    for (int32_t id = 0; id < 4; id++)
        episodes[id] = episode_create(id, id, &token, 1);
    uint64_t cache[3 * PAGE_TOKENS] = {0};
    Scheduler scheduler = scheduler_of((SchedulerLimits){4, 4, 3, 8, .parks = true}, &(Trial){.cache = cache},
                                       (Parking){PARKING_AUTO, 9, cases[_i].costs});
    scheduler_add(&scheduler, episodes, 4);
    ck_assert(scheduler_next(&scheduler));
    for (int32_t id = 0; id < 2; id++)
        episodes[id].ending = ENDING_EOS;
    scheduler_retire(&scheduler);
    for (int32_t id = 0; id < 2; id++)
        scheduler_expect(&scheduler, id, 0, cases[_i].seconds[id]);
    ck_assert(scheduler_next(&scheduler));
    ck_assert_int_eq(scheduler.running, cases[_i].evicted < 0 ? 1 : 2);
    for (int id = 0; id < 2; id++) {
        const CacheEntry *state = scheduler.parked.items[id].state;
        ck_assert_int_eq(state->pages, id != cases[_i].evicted);
        ck_assert_int_eq(state->is_saved, id == cases[_i].evicted && cases[_i].to_host);
    }
    scheduler_drop_all(&scheduler);
    scheduler_free(&scheduler);
    for (int32_t id = 0; id < 4; id++)
        episode_free(&episodes[id]);
}

START_TEST(a_further_turn_goes_first_only_when_pages_are_short) {
    bool is_short = _i == 1;
    int32_t token = 0;
    Episode episodes[] = {episode_create(0, 0, &token, 1), episode_create(1, 1, &token, 1)};
    episodes[1].turn = 1;
    Scheduler scheduler = scheduler_of((SchedulerLimits){1, 4, 8, 8, .parks = true}, NULL, (Parking){0});
    SequenceCache *cache = scheduler.cache;
    CacheEntry *taken = cache->ops->fork(cache, NULL);
    cache->ops->load(cache, taken, (is_short ? 4 : 3) * PAGE_TOKENS);
    scheduler_add(&scheduler, episodes, 2);
    ck_assert(scheduler_next(&scheduler));
    ck_assert_int_eq(scheduler.draws.items[0].episode->turn, is_short ? 1 : 0);
    cache->ops->remove(cache, taken);
    scheduler_drop_all(&scheduler);
    scheduler_free(&scheduler);
    episode_free(&episodes[0]);
    episode_free(&episodes[1]);
}

START_TEST(a_truncated_fork_goes_on_from_where_it_was_cut) {
    enum { PREFIX = 5, OWN = 2 * PAGE_TOKENS + 1, KEPT = PAGE_TOKENS - 1 };
    SequenceCache *cache = paged_cache_open(4, (PageMover){0});
    CacheEntry *prefix = cache->ops->fork(cache, NULL), *sample = cache->ops->fork(cache, prefix);
    const int32_t tokens[OWN] = {0};
    BatchBuilder batch = {0};
    cache->ops->load(cache, prefix, PREFIX);
    cache->ops->load(cache, sample, OWN);
    cache->ops->extend(prefix, &batch, 1, tokens, PREFIX);
    cache->ops->extend(sample, &batch, 1, tokens, OWN);
    int32_t first_lost = batch.slots.items[PREFIX + KEPT];

    cache->ops->truncate(cache, sample, KEPT);
    ck_assert_int_eq(cache->free_pages, 2);
    batch_clear(&batch);
    cache->ops->extend(sample, &batch, 2, tokens, 1);
    ck_assert(batch.positions.items[0] == PREFIX + KEPT && batch.slots.items[0] == first_lost);
    cache->ops->remove(cache, sample);
    cache->ops->remove(cache, prefix);
    cache->ops->close(cache);
    batch_free(&batch);
}

START_TEST(no_episodes_make_no_batch) {
    Scheduler scheduler =
        scheduler_of((SchedulerLimits){1, 1, scheduler_least_pages(1), 1}, NULL, (Parking){0});
    scheduler_add(&scheduler, NULL, 0);
    ck_assert(!scheduler_next(&scheduler));
    scheduler_free(&scheduler);
}

int main(void) {
    TCase *tests = tcase_create("scheduler");
    tcase_add_loop_test(tests, with_room_for_all_no_position_is_computed_twice, 0, SEEDS);
    tcase_add_loop_test(tests, a_prompt_is_computed_once_though_its_samples_take_turns, 0, SEEDS);
    tcase_add_loop_test(tests, every_sample_ends_with_few_pages_or_the_fewest, 0, 6);
    tcase_add_loop_test(tests, with_room_for_all_each_policy_does_what_it_says, 0, SEEDS / 4);
    tcase_add_loop_test(tests, parked_pages_neither_deadlock_nor_leak, PARKING_AUTO, PARKING_DROP + 1);
    tcase_add_loop_test(tests, auto_evicts_the_latest_sample_if_that_pays_and_in_the_cheaper_way, 0, 3);
    tcase_add_loop_test(tests, a_further_turn_goes_first_only_when_pages_are_short, 0, 2);
    tcase_add_test(tests, a_truncated_fork_goes_on_from_where_it_was_cut);
    tcase_add_test(tests, no_episodes_make_no_batch);
    return suite_run("scheduler", tests);
}
