// Picks tokens by integer masses, walking in the order of their ids.
#include "kernels/cpu/softmax.h"

#include "kernels/formulas.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
_Static_assert(RANK_BITS % DIGIT_BITS == 0, "a rank key is a whole number of digits");

typedef struct {
    uint64_t key, mass;
} Candidate;

// Tokens that have some mass, by id.
typedef struct {
    Candidate *items;
    int64_t count;
} Candidates;

static void add_block(Candidates *list, LogitRow row, int64_t block, float maximum) {
    float z[VOCAB_BLOCK], relative[VOCAB_BLOCK];
    scale_block(z, row, block);
    for (int64_t i = 0; i < VOCAB_BLOCK; i += LANES)
        vec_store(relative + i, vec_exp(vec_load(z + i) - maximum));
    for (int64_t i = 0; i < VOCAB_BLOCK; i++) {
        uint64_t mass = integer_mass(relative[i]);
        if (mass)
            list->items[list->count++] =
                (Candidate){rank_key(maximum - z[i], (int32_t)(block * VOCAB_BLOCK + i)), mass};
    }
}

static uint64_t total_mass(Candidates list) {
    uint64_t total = 0;
    for (int64_t i = 0; i < list.count; i++)
        total += list.items[i].mass;
    return total;
}

// The token on which `target` falls. A block's mass is rounded apart from its tokens', so it may
// fall past them all, and then goes to the last.
static int32_t token_at(Candidates list, uint64_t target) {
    if (list.count == 0)
        return 0; // the logits are not numbers
    int64_t i = 0;
    for (; i + 1 < list.count && target >= list.items[i].mass; i++)
        target -= list.items[i].mass;
    return (int32_t)(list.items[i].key & ((1U << RANK_ID_BITS) - 1));
}

// The key at which the candidates, in rank order, first add up to `needed` in mass or in number.
// It is found a digit at a time, so nothing is sorted.
static uint64_t last_key(Candidates list, Candidate *spare, uint64_t needed, bool by_mass) {
    for (int shift = RANK_BITS - DIGIT_BITS; shift >= 0 && list.count > 1; shift -= DIGIT_BITS) {
        uint64_t totals[DIGITS] = {0}, digit = 0;
        for (int64_t i = 0; i < list.count; i++)
            totals[list.items[i].key >> shift & (DIGITS - 1)] += by_mass ? list.items[i].mass : 1;
        for (; totals[digit] < needed; digit++)
            needed -= totals[digit];
        int64_t kept = 0;
        for (int64_t i = 0; i < list.count; i++)
            if ((list.items[i].key >> shift & (DIGITS - 1)) == digit)
                spare[kept++] = list.items[i];
        list = (Candidates){spare, kept};
    }
    return list.items[0].key;
}

static void keep_up_to(Candidates *list, uint64_t key) {
    int64_t kept = 0;
    for (int64_t i = 0; i < list->count; i++)
        if (list->items[i].key <= key)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

// `scratch` has room for twice the vocabulary.
static int32_t sample_truncated(Candidate *scratch, LogitRow row, uint64_t draw, Truncation keep) {
    Candidates list = {scratch, 0};
    Candidate *spare = scratch + row.vocab;
    float maximum = row_maximum(row);
    for (int64_t block = 0; block < row.block_count; block++)
        add_block(&list, row, block, maximum);
    if (keep.top_k > 0 && keep.top_k < list.count)
        keep_up_to(&list, last_key(list, spare, (uint64_t)keep.top_k, false));
    if (keep.top_p < 1 && list.count > 0)
        keep_up_to(&list, last_key(list, spare, nucleus_mass(total_mass(list), keep.top_p), true));
    return token_at(list, random_below(draw, total_mass(list)));
}

// Zero if none of the block's tokens has any mass.
static uint64_t block_mass(BlockSoftmax block, float maximum) {
    float likeliest = scalar_exp(block.max - maximum);
    return integer_mass(likeliest) ? integer_mass(likeliest * block.sum) : 0;
}

// Reads the logits of only the block that the draw falls in.
static void sample_whole(int32_t *token, LogitRow row, uint64_t draw) {
    float maximum = row_maximum(row);
    uint64_t total = 0;
    for (int64_t block = 0; block < row.block_count; block++)
        total += block_mass(row.blocks[block], maximum);
    uint64_t target = random_below(draw, total);
    int64_t block = 0;
    for (; block + 1 < row.block_count; block++) {
        uint64_t mass = block_mass(row.blocks[block], maximum);
        if (target < mass)
            break;
        target -= mass;
    }
    int64_t column = block * VOCAB_BLOCK - row.first;
    if (column < 0 || column >= row.vocab)
        return;
    Candidate items[VOCAB_BLOCK];
    Candidates list = {items, 0};
    add_block(&list, row, column / VOCAB_BLOCK, maximum);
    *token = row.first + (list.count > 0 ? token_at(list, target) : (int32_t)column);
}

void KERNEL(sample)(Device *device, int32_t *tokens, const Logits *logits, const uint64_t *draws,
                    Truncation keep) {
    REQUIRE(logits->vocab <= 1 << RANK_ID_BITS);
    bool truncates = (keep.top_k > 0 && keep.top_k < logits->vocab) || keep.top_p < 1;
    REQUIRE(!truncates || !logits->all_blocks);
    Scratch scratch = cpu_scratch(device, 0, truncates ? 2 * (size_t)logits->vocab * sizeof(Candidate) : 0);
    PARALLEL_FOR(device, logits->rows * (truncates ? 16 * logits->stride : logits->stride / 2))
    for (int64_t index = 0; index < logits->rows; index++) {
        LogitRow row = logit_row(logits, index);
        if (truncates)
            tokens[index] = sample_truncated(scratch_slice(scratch), row, draws[index], keep);
        else
            sample_whole(&tokens[index], row, draws[index]);
    }
}
