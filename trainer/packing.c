#include "trainer/packing.h"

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

int64_t packed_rows(const Episode *episodes, int32_t count) {
    int64_t rows = 0;
    for (int32_t i = 0; i < count; i++) {
        if (i == 0 || !shares_prompt(&episodes[i], &episodes[i - 1]))
            rows += episodes[i].prompt_length - 1;
        rows += episodes[i].completion_length;
    }
    return rows;
}

BatchLimits packed_limits(int32_t micro_tokens, int32_t length) {
    // Every sequence has a row, and so has every page.
    return (BatchLimits){micro_tokens, micro_tokens, micro_tokens, length};
}

MicroBatchList pack_episodes(Episode *episodes, int32_t count, int32_t micro_tokens) {
    MicroBatchList list = {0};
    int64_t room = 0;
    for (int32_t i = 0; i < count; i++) {
        bool opens_group = i == 0 || !shares_prompt(&episodes[i], &episodes[i - 1]);
        int64_t alone = packed_rows(&episodes[i], 1);
        int64_t rows = opens_group ? alone : episodes[i].completion_length, wanted = rows;
        REQUIRE(episodes[i].completion_length > 0 && alone <= micro_tokens);
        if (opens_group) {
            int64_t whole = packed_rows(&episodes[i], sharing_end(episodes, count, i) - i);
            wanted = whole <= micro_tokens ? whole : rows;
        }
        if (i == 0 || wanted > room) {
            PUSH(&list, (MicroBatch){&episodes[i], 0});
            room = micro_tokens;
            rows = alone;
        }
        list.items[list.count - 1].count++;
        room -= rows;
    }
    return list;
}

// As in sampling, the group shares its prompt but for the last token, so each sample's first row
// predicts its first token, and its last token needs no row.
static void add_group(PackedBatch *packed, const Episode *episodes, int32_t count) {
    BatchBuilder *batch = &packed->batch;
    int32_t shared = episodes[0].prompt_length - 1;
    Sequence prefix = {.rows = shared,
                       .length = shared,
                       .own_pages = batch_add_pages_in_place(batch, shared),
                       .follower_rows = (int32_t)packed_rows(episodes, count) - shared};
    if (shared > 0)
        batch_add_sequence(batch, prefix, episodes[0].tokens);
    for (const Episode *episode = episodes; episode < episodes + count; episode++) {
        int32_t rows = episode->completion_length;
        for (int32_t i = 0; i < rows; i++) {
            if (episode_is_given(episode, i))
                continue;
            PUSH(&packed->rows, (int32_t)batch->tokens.count + i);
            PUSH(&packed->targets, episode_completion(episode)[i]);
        }
        Sequence own = {.rows = rows,
                        .length = shared + rows,
                        .prefix_length = shared,
                        .prefix_pages = prefix.own_pages,
                        .own_pages = batch_add_pages_in_place(batch, rows)};
        batch_add_sequence(batch, own, episode->tokens + shared);
    }
}

void packed_fill(PackedBatch *packed, MicroBatch micro) {
    batch_clear(&packed->batch);
    packed->rows.count = packed->targets.count = 0;
    for (int32_t first = 0, end; first < micro.count; first = end) {
        end = sharing_end(micro.episodes, micro.count, first);
        add_group(packed, micro.episodes + first, end - first);
    }
}

void packed_free(PackedBatch *packed) {
    batch_free(&packed->batch);
    free(packed->rows.items);
    free(packed->targets.items);
    *packed = (PackedBatch){0};
}
