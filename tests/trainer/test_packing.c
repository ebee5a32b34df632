// Properties of seeded random updates.
#include "base/integers.h"
#include "kernels/formulas.h"
#include "model/slices.h"
#include "tests/support/suite.h"
#include "trainer/packing.h"

enum { SEEDS = 200, LONGEST = 70 };

typedef struct {
    VECTOR(Episode) episodes;
    int32_t micro_tokens;
    MicroBatchList micro;
} Update;

static int32_t draw(uint64_t *state, int32_t bound) {
    *state = random_at(*state, 0);
    return (int32_t)random_below(*state, (uint64_t)bound);
}

// Every other length is 1 or 2.
static int32_t draw_length(uint64_t *state) {
    return 1 + draw(state, draw(state, 2) ? LONGEST : 2);
}

static Update update_create(uint64_t state, bool all_fit) {
    Update update = {0};
    int32_t token = 0; // all differ, so that a wrong row cannot pass
    for (int32_t group = draw(&state, 8); group >= 0; group--) {
        int32_t prompt[LONGEST], prompt_length = draw_length(&state);
        for (int32_t i = 0; i < prompt_length; i++)
            prompt[i] = token++;
        for (int32_t sample = draw(&state, 6); sample >= 0; sample--) {
            Episode episode = episode_create((int64_t)update.episodes.count, group, prompt, prompt_length);
            for (int32_t left = draw_length(&state); left > 0; left--)
                episode_append(&episode, token++, 0, 0);
            PUSH(&update.episodes, episode);
            update.micro_tokens = LARGER(update.micro_tokens, prompt_length + episode.completion_length - 1);
        }
    }
    update.micro_tokens += draw(&state, 2) ? draw(&state, 300) : 0;
    if (!all_fit)
        update.micro_tokens = 1 + draw(&state, LONGEST);
    update.micro = pack_episodes(update.episodes.items, (int32_t)update.episodes.count, update.micro_tokens);
    return update;
}

static void update_free(Update *update) {
    free(update->micro.items);
    episodes_free(update->episodes.items, (int32_t)update->episodes.count);
}

START_TEST(micro_batches_fit_and_hold_each_episode_once_in_order) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Update update = update_create(seed, seed % 2);
        const Episode *next = update.episodes.items;
        for (size_t i = 0; i < update.micro.count; i++) {
            MicroBatch micro = update.micro.items[i];
            ck_assert(micro.episodes == next && micro.count > 0);
            int64_t rows = packed_rows(micro.episodes, micro.count), first = packed_rows(micro.episodes, 1);
            ck_assert_int_le(rows, packed_most_rows(update.micro_tokens, (int32_t)first + 1));
            ck_assert(rows <= update.micro_tokens || micro.episodes[micro.count - 1].group == next->group);
            next += micro.count;
        }
        ck_assert_ptr_eq(next, update.episodes.items + update.episodes.count);
        update_free(&update);
    }
}
END_TEST

static void assert_cut_is_needed(const Update *update, MicroBatch before) {
    const Episode *all = update->episodes.items;
    int32_t cut = (int32_t)(before.episodes - all) + before.count, first = cut;
    while (first > 0 && all[first - 1].group == all[cut].group)
        first--;
    int32_t size = episodes_group_end(all, (int32_t)update->episodes.count, first) - first;
    bool group_fits = packed_rows(all + first, size) <= update->micro_tokens;
    ck_assert(!group_fits || first == cut);
    ck_assert_int_gt(packed_rows(before.episodes, before.count + (group_fits ? size : 1)),
                     update->micro_tokens);
}

START_TEST(a_cut_is_made_only_when_needed_and_never_in_a_group_that_fits) {
    size_t cuts = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Update update = update_create(seed, true);
        for (size_t i = 0; i + 1 < update.micro.count; i++, cuts++)
            assert_cut_is_needed(&update, update.micro.items[i]);
        update_free(&update);
    }
    ck_assert_uint_gt(cuts, SEEDS);
}
END_TEST

START_TEST(samples_share_a_prompt_that_is_longer_than_a_micro_batch) {
    int32_t prompt[LONGEST] = {0};
    Episode *episodes = NEW(Episode, 8);
    for (int32_t i = 0; i < 8; i++) {
        episodes[i] = episode_create(i, i / 6, prompt, i < 6 ? LONGEST : 2);
        for (int32_t token = 0; token < 5; token++)
            episode_append(&episodes[i], token, 0, 0);
    }
    MicroBatchList micro = pack_episodes(episodes, 8, 16);
    ck_assert_uint_eq(micro.count, 3);
    ck_assert(micro.items[0].count == 4 && micro.items[1].count == 2 && micro.items[2].count == 2);
    free(micro.items);
    episodes_free(episodes, 8);
}
END_TEST

// What the slices so far have put in each slot.
typedef struct {
    int32_t token, position;
} Slot;

// Whether the keys that attention reads for `row` are the episode's first `length` tokens.
static bool row_sees(const Batch *batch, const Slot *slots, int32_t row, const Episode *episode,
                     int32_t length) {
    const Sequence *sequence = batch->sequences;
    while (row >= sequence->first_row + sequence->rows)
        sequence++;
    for (int32_t position = 0; position < length; position++) {
        Slot slot = slots[key_slot(sequence, batch->pages, position)];
        if (slot.position != position || slot.token != episode->tokens[position])
            return false;
    }
    return key_slot(sequence, batch->pages, length - 1) == batch->slots[row];
}

static void store_keys(Slot *slots, const Batch *batch, Span slice) {
    bool right = batch->rows == slice.count && batch->earlier_slots == slice.first;
    for (int32_t row = 0; right && row < batch->rows; row++) {
        right = batch->slots[row] == slice.first + row;
        slots[slice.first + row] = (Slot){batch->tokens[row], batch->positions[row]};
    }
    ck_assert(right);
}

static void assert_laid_out(PackedBatch *packed, MicroBatch micro, int32_t micro_tokens) {
    Slices slices = {micro_tokens, .rows = (int32_t)packed_rows(micro.episodes, micro.count)};
    Slot *slots = NEW(Slot, slices.rows);
    const Episode *episode = micro.episodes;
    int32_t done = 0, token = 0;
    for (int32_t slice = 0; slice < slice_count(slices.rows, micro_tokens); slice++) {
        packed_fill(packed, micro, slice_rows(&slices, slice));
        Batch batch = batch_view(&packed->batch, packed_limits(micro_tokens, 2 * LONGEST));
        store_keys(slots, &batch, slice_rows(&slices, slice));
        bool right = packed->earlier_tokens == done;
        for (size_t at = 0; right && at < packed->rows.count; at++, done++) {
            right = packed->targets.items[at] == episode_completion(episode)[token] &&
                    row_sees(&batch, slots, packed->rows.items[at], episode, episode->prompt_length + token);
            token = (token + 1) % episode->completion_length;
            episode += token == 0;
        }
        ck_assert(right);
    }
    ck_assert_int_eq(done, completion_tokens(micro));
    free(slots);
}

START_TEST(each_target_is_predicted_from_exactly_the_tokens_before_it) {
    PackedBatch packed = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Update update = update_create(seed, seed % 2);
        for (size_t i = 0; i < update.micro.count; i++)
            assert_laid_out(&packed, update.micro.items[i], update.micro_tokens);
        update_free(&update);
    }
    packed_free(&packed);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("packing");
    tcase_add_test(tests, micro_batches_fit_and_hold_each_episode_once_in_order);
    tcase_add_test(tests, a_cut_is_made_only_when_needed_and_never_in_a_group_that_fits);
    tcase_add_test(tests, each_target_is_predicted_from_exactly_the_tokens_before_it);
    tcase_add_test(tests, samples_share_a_prompt_that_is_longer_than_a_micro_batch);
    return suite_run("packing", tests);
}
