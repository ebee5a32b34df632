#include "tests/kernels/cases.h"
#include "tests/kernels/logits.h"

typedef struct {
    float logit;
    int32_t id;
} Ranked;

static int likelier_first(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    return a->logit != b->logit ? (a->logit > b->logit ? -1 : 1) : a->id - b->id;
}

// Each token's probability after truncation, by sorting.
static double *reference_distribution(const float *values, int32_t vocab, float scale, Truncation keep) {
    Ranked *ranked = HOST(Ranked, vocab);
    for (int32_t id = 0; id < vocab; id++)
        ranked[id] = (Ranked){values[id], id};
    qsort(ranked, vocab, sizeof *ranked, likelier_first);
    int32_t count = keep.top_k ? SMALLER(keep.top_k, vocab) : vocab;
    double *probabilities = HOST(double, vocab), total = 0, kept = 0;
    for (int32_t i = 0; i < count; i++)
        total += exp((double)ranked[i].logit * scale);
    for (int32_t i = 0; i < count && kept < keep.top_p * total; i++)
        kept += probabilities[ranked[i].id] = exp((double)ranked[i].logit * scale);
    for (int32_t id = 0; id < vocab; id++)
        probabilities[id] /= kept;
    return probabilities;
}

static Logits repeated_logits(Device *device, const float *values, int32_t rows, int32_t vocab, float scale) {
    float *all = HOST(float, (size_t)rows *vocab);
    for (int64_t row = 0; row < rows; row++)
        memcpy(all + row * vocab, values, vocab * sizeof(float));
    return upload_logits(device, all, rows, vocab, scale);
}

static int32_t *sample(Device *device, const Logits *logits, const uint64_t *draws, Truncation keep) {
    int32_t *tokens = test_poisoned(device, logits->rows * sizeof(int32_t));
    device->ops->sample(device, tokens, logits, test_upload(device, draws, logits->rows * sizeof(uint64_t)),
                        keep);
    tokens = test_download(device, tokens, logits->rows * sizeof(int32_t));
    for (int32_t row = 0; row < logits->rows; row++)
        EXPECT(tokens[row] >= 0 && tokens[row] < logits->vocab, "row %d got token %d", row, tokens[row]);
    return tokens;
}

// Tokens own consecutive ranges of the draws in the order of their ids. So each draw must land in
// its token's range, which says more than any count of samples could.
static void check_draws(Device *device, const Logits *logits, const float *values, Truncation keep) {
    describe("vocabulary %d, top_k %d, top_p %g", logits->vocab, keep.top_k, keep.top_p);
    const double *wanted = reference_distribution(values, logits->vocab, logits->scale, keep), slack = 1e-5;
    double *before = HOST(double, logits->vocab);
    for (int32_t id = 1; id < logits->vocab; id++)
        before[id] = before[id - 1] + wanted[id - 1];
    // One draw in each of `rows` equal ranges, and both extremes.
    uint64_t *draws = HOST(uint64_t, logits->rows), range = UINT64_MAX / (uint64_t)logits->rows;
    for (int32_t row = 1; row < logits->rows; row++)
        draws[row] = row == logits->rows - 1 ? UINT64_MAX : range * (uint64_t)row + next_random() % range;
    const int32_t *tokens = sample(device, logits, draws, keep);
    for (int32_t row = 0; row < logits->rows; row++) {
        int32_t token = tokens[row];
        double at = (double)draws[row] * 0x1p-64;
        EXPECT(wanted[token] > 0, "the draw %.9g gave token %d, which is not kept", at, token);
        EXPECT(at > before[token] - slack && at < before[token] + wanted[token] + slack,
               "the draw %.9g gave token %d, whose range is %.9g to %.9g", at, token, before[token],
               before[token] + wanted[token]);
    }
}

static void check_truncations(Device *device, const float *values, int32_t rows, int32_t vocab, float scale,
                              const Truncation *truncations, size_t count) {
    Logits logits = repeated_logits(device, values, rows, vocab, scale);
    for (size_t i = 0; i < count; i++)
        check_draws(device, &logits, values, truncations[i]);
}

void samples_follow_the_distribution(Device *device) {
    const Truncation truncations[] = {{0, 1}, {1, 1}, {5, 1}, {2000, 1}, {0, 0.9F}, {0, 1e-6F}, {40, 0.7F}};
    const int32_t vocabularies[] = {1, 7, 128, 1009};
    for (size_t i = 0; i < LENGTH(vocabularies); i++)
        check_truncations(device, random_floats(vocabularies[i], 1.5F), 256, vocabularies[i], 1 / 0.8F,
                          truncations, LENGTH(truncations));
}

void samples_break_ties_by_id(Device *device) {
    enum { VOCAB = 521 };
    const Truncation truncations[] = {{0, 1},   {1, 1},    {3, 1},    {12, 1},
                                      {200, 1}, {0, 0.1F}, {0, 0.6F}, {12, 0.5F}};
    float *values = HOST(float, VOCAB);
    check_truncations(device, values, 128, VOCAB, 1, truncations, LENGTH(truncations) - 1);
    for (int32_t id = 0; id < VOCAB; id++)
        values[id] = id % 60 == 59 ? 4 : id % 3 ? 0 : -1000;
    check_truncations(device, values, 128, VOCAB, 1, truncations, LENGTH(truncations));
}

void samples_cover_a_large_vocabulary(Device *device) {
    enum { VOCAB = 151936 };
    const Truncation truncations[] = {{0, 1}, {50, 1}, {0, 0.8F}, {1000, 0.95F}};
    float *values = random_floats(VOCAB, 4);
    values[VOCAB - 1] = 15;
    check_truncations(device, values, 12, VOCAB, 1, truncations, LENGTH(truncations));
}

void samples_of_nan_stay_in_the_vocabulary(Device *device) {
    enum { ROWS = 6, VOCAB = 301 };
    const Truncation truncations[] = {{0, 1}, {5, 1}, {0, 0.9F}, {5, 0.9F}};
    const float strange[] = {NAN, INFINITY, -INFINITY};
    float *values = random_floats(ROWS * VOCAB, 1);
    for (int32_t at = 0; at < ROWS * VOCAB; at++)
        if (at / VOCAB < 3 || at % 200 == 0)
            values[at] = strange[at / VOCAB % 3];
    Logits logits = upload_logits(device, values, ROWS, VOCAB, 1);
    for (size_t i = 0; i < 3 * LENGTH(truncations); i++) {
        Truncation keep = truncations[i / 3];
        describe("top_k %d, top_p %g", keep.top_k, keep.top_p);
        uint64_t draws[ROWS];
        for (int32_t row = 0; row < ROWS; row++)
            draws[row] = UINT64_MAX / 2 * (i % 3);
        sample(device, &logits, draws, keep); // which checks the range
    }
}
