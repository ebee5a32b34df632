#include "trainer/packing.h"

#include "base/integers.h"

#include <string.h>

// An environment may give each episode of a group a prompt of its own.
static bool shares_prompt(const Episode *a, const Episode *b) {
    return a->group == b->group && a->prompt_length == b->prompt_length &&
           memcmp(a->tokens, b->tokens, (size_t)a->prompt_length * sizeof *a->tokens) == 0;
}

static int32_t sharing_end(const Episode *episodes, int32_t count, int32_t first) {
    int32_t end = first + 1;
    while (end < count && shares_prompt(&episodes[end], &episodes[first]))
        end++;
    return end;
}

int64_t completion_tokens(MicroBatch micro) {
    int64_t tokens = 0;
    for (int32_t i = 0; i < micro.count; i++)
        tokens += micro.episodes[i].completion_length;
    return tokens;
}

int32_t sampled_tokens(MicroBatch micro) {
    int32_t tokens = 0;
    for (int32_t i = 0; i < micro.count; i++)
        tokens += episode_sampled_length(&micro.episodes[i]);
    return tokens;
}

int64_t packed_rows(const Episode *episodes, int32_t count) {
    int64_t rows = 0;
    for (int32_t i = 0; i < count; i++) {
        if (i == 0 || !shares_prompt(&episodes[i], &episodes[i - 1]))
            rows += episodes[i].prompt_length - 1;
        rows += episodes[i].completion_length;
    }
    return rows;
}

int32_t packed_most_rows(int32_t micro_tokens, int32_t length) {
    return micro_tokens + (length - 1 > micro_tokens ? length - 1 : 0);
}

BatchLimits packed_limits(int32_t micro_tokens, int32_t length) {
    // Every sequence has a row, and so has every page, but for those of one text in earlier slices.
    return (BatchLimits){micro_tokens, micro_tokens, micro_tokens + length / PAGE_TOKENS + 2, length};
}

MicroBatchList pack_episodes(Episode *episodes, int32_t count, int32_t micro_tokens) {
    MicroBatchList list = {0};
    int64_t room = 0;
    bool is_long = false;
    for (int32_t i = 0; i < count; i++) {
        bool opens_group = i == 0 || !shares_prompt(&episodes[i], &episodes[i - 1]);
        int64_t alone = packed_rows(&episodes[i], 1);
        int64_t rows = opens_group ? alone : episodes[i].completion_length, wanted = rows;
        REQUIRE(episodes[i].completion_length > 0);
        if (opens_group) {
            int64_t whole = packed_rows(&episodes[i], sharing_end(episodes, count, i) - i);
            wanted = whole <= micro_tokens ? whole : rows;
        }
        if (i == 0 || wanted > room || (opens_group && is_long)) {
            PUSH(&list, (MicroBatch){&episodes[i], 0});
            is_long = alone > micro_tokens;
            room = micro_tokens + (is_long ? alone : 0);
            rows = alone;
        }
        list.items[list.count - 1].count++;
        room -= rows;
    }
    return list;
}

// Adds those rows of a text that lie in the slice. The text's first_row counts among all slices' rows, and
// its own_pages are below 0 if they are still to be listed.
static void add_text(BatchBuilder *batch, Sequence text, const int32_t *tokens, Span slice) {
    int32_t slice_end = slice.first + slice.count;
    int32_t skipped = LARGER(slice.first - text.first_row, 0),
            keys = SMALLER(text.rows, slice_end - text.first_row);
    if (keys <= skipped)
        return;
    text.rows = keys - skipped;
    text.length = text.prefix_length + keys;
    text.follower_rows = SMALLER(text.follower_rows, slice_end - text.first_row - keys);
    if (text.own_pages < 0)
        text.own_pages = batch_add_page_run(batch, text.first_row, keys);
    batch_add_sequence(batch, text, tokens + skipped);
}

static void add_targets(PackedBatch *packed, const Episode *episode, int32_t first_row, Span slice) {
    for (int32_t i = 0, row = first_row - slice.first; i < episode->completion_length && row < slice.count;
         i++, row++) {
        if (episode_is_given(episode, i))
            continue;
        if (row < 0) {
            packed->earlier_tokens++;
            continue;
        }
        PUSH(&packed->rows, row);
        PUSH(&packed->targets, episode_completion(episode)[i]);
    }
}

// As in sampling, the group shares its prompt but for the last token, so each sample's first row
// predicts its first token, and its last token needs no row. Returns the row after the group's.
static int32_t add_group(PackedBatch *packed, MicroBatch group, int32_t row, Span slice) {
    BatchBuilder *batch = &packed->batch;
    int32_t shared = group.episodes->prompt_length - 1, pages = batch_add_page_run(batch, row, shared);
    add_text(batch,
             (Sequence){row, shared, .own_pages = pages, .follower_rows = (int32_t)completion_tokens(group)},
             group.episodes->tokens, slice);
    row += shared;
    for (const Episode *episode = group.episodes; episode < group.episodes + group.count; episode++) {
        Sequence own = {row, episode->completion_length, .prefix_length = shared, .prefix_pages = pages,
                        .own_pages = -1};
        add_text(batch, own, episode->tokens + shared, slice);
        add_targets(packed, episode, row, slice);
        row += own.rows;
    }
    return row;
}

void packed_fill(PackedBatch *packed, MicroBatch micro, Span slice) {
    batch_clear(&packed->batch);
    packed->batch.earlier_slots = slice.first;
    packed->rows.count = packed->targets.count = 0;
    packed->earlier_tokens = 0;
    for (int32_t first = 0, end, row = 0; first < micro.count; first = end) {
        end = sharing_end(micro.episodes, micro.count, first);
        row = add_group(packed, (MicroBatch){micro.episodes + first, end - first}, row, slice);
    }
}

void packed_free(PackedBatch *packed) {
    batch_free(&packed->batch);
    free(packed->rows.items);
    free(packed->targets.items);
    *packed = (PackedBatch){0};
}
