// Properties of seeded random updates.
#include "base/integers.h"
#include "kernels/formulas.h"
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

static Update update_create(uint64_t state) {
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
    update.micro = pack_episodes(update.episodes.items, (int32_t)update.episodes.count, update.micro_tokens);
    return update;
}

static void update_free(Update *update) {
    free(update->micro.items);
    episodes_free(update->episodes.items, (int32_t)update->episodes.count);
}

START_TEST(micro_batches_fit_and_hold_each_episode_once_in_order) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Update update = update_create(seed);
        const Episode *next = update.episodes.items;
        for (size_t i = 0; i < update.micro.count; i++) {
            MicroBatch micro = update.micro.items[i];
            ck_assert(micro.episodes == next && micro.count > 0);
            ck_assert_int_le(packed_rows(micro.episodes, micro.count), update.micro_tokens);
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
        Update update = update_create(seed);
        for (size_t i = 0; i + 1 < update.micro.count; i++, cuts++)
            assert_cut_is_needed(&update, update.micro.items[i]);
        update_free(&update);
    }
    ck_assert_uint_gt(cuts, SEEDS);
}
END_TEST

// Whether the keys that attention reads for `row` are the episode's first `length` tokens.
static bool row_sees(const Batch *batch, int32_t row, const Episode *episode, int32_t length) {
    const Sequence *sequence = batch->sequences;
    while (row >= sequence->first_row + sequence->rows)
        sequence++;
    for (int32_t position = 0; position < length; position++) {
        int32_t slot = key_slot(sequence, batch->pages, position);
        if (batch->slots[slot] != slot || batch->positions[slot] != position ||
            batch->tokens[slot] != episode->tokens[position])
            return false;
    }
    return key_slot(sequence, batch->pages, length - 1) == row;
}

static void assert_laid_out(const PackedBatch *packed, MicroBatch micro, int32_t micro_tokens) {
    Batch batch = batch_view(&packed->batch, packed_limits(micro_tokens, 2 * LONGEST));
    ck_assert_int_eq(batch.rows, packed_rows(micro.episodes, micro.count));
    size_t at = 0;
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++) {
        bool right = true;
        for (int32_t i = 0; i < episode->completion_length; i++, at++)
            right = right && packed->targets.items[at] == episode_completion(episode)[i] &&
                    row_sees(&batch, packed->rows.items[at], episode, episode->prompt_length + i);
        ck_assert(right);
    }
    ck_assert_uint_eq(at, packed->rows.count);
}

START_TEST(each_target_is_predicted_from_exactly_the_tokens_before_it) {
    PackedBatch packed = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Update update = update_create(seed);
        for (size_t i = 0; i < update.micro.count; i++) {
            packed_fill(&packed, update.micro.items[i]);
            assert_laid_out(&packed, update.micro.items[i], update.micro_tokens);
        }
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
    return suite_run("packing", tests);
}
