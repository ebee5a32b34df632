// Runs the scheduler against a cache that stores, in place of a key, a hash of the text up to its
// position. A row that sees a wrong, stale or missing key then stands out.
#include "base/integers.h"
#include "base/random.h"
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

// Frees all but the counts.
static void trial_run(Trial *trial) {
    size_t slots = (size_t)trial->limits.pages * PAGE_TOKENS;
    trial->cache = NEW(uint64_t, slots);
    trial->written_in = NEW(int64_t, slots);
    Scheduler scheduler = scheduler_create(trial->limits);
    scheduler_add(&scheduler, trial->episodes, trial->count);
    while (scheduler_next(&scheduler)) {
        compute_batch(trial, &scheduler);
        EXPECT(trial->batches <= (int64_t)trial->count * trial->limits.length);
    }
    for (int32_t i = 0; i < trial->count; i++)
        EXPECT(trial->episodes[i].completion_length == trial->goals[i]);
    EXPECT(scheduler.pool.free.count == (size_t)trial->limits.pages);
    trial->preemptions = scheduler.preemptions;
    scheduler_free(&scheduler);
    episodes_free(trial->episodes, trial->count);
    free(trial->cache);
    free(trial->written_in);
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

START_TEST(no_episodes_make_no_batch) {
    Scheduler scheduler = scheduler_create((SchedulerLimits){1, 1, scheduler_least_pages(1), 1});
    scheduler_add(&scheduler, NULL, 0);
    ck_assert(!scheduler_next(&scheduler));
    scheduler_free(&scheduler);
}

int main(void) {
    TCase *tests = tcase_create("scheduler");
    tcase_add_loop_test(tests, with_room_for_all_no_position_is_computed_twice, 0, SEEDS);
    tcase_add_loop_test(tests, a_prompt_is_computed_once_though_its_samples_take_turns, 0, SEEDS);
    tcase_add_loop_test(tests, every_sample_ends_with_few_pages_or_the_fewest, 0, 6);
    tcase_add_test(tests, no_episodes_make_no_batch);
    return suite_run("scheduler", tests);
}
