// Scores, and the gradient of the logits.
#include "tests/kernels/cases.h"
#include "tests/kernels/logits.h"

static TokenScore *score(Device *device, const Logits *logits, const int32_t *tokens) {
    TokenScore *scores = test_poisoned(device, logits->rows * sizeof(TokenScore));
    device->ops->score(device, scores, logits, test_upload(device, tokens, logits->rows * sizeof(int32_t)));
    return scores;
}

static int32_t *random_tokens(int32_t rows, int32_t vocab) {
    int32_t *tokens = HOST(int32_t, rows);
    for (int32_t row = 0; row < rows; row++)
        tokens[row] = row == 0 ? vocab - 1 : (int32_t)(next_random() % (uint64_t)vocab);
    return tokens;
}

// Checks a row's score, and writes the gradient of its log-probability and of its entropy, each
// times its slope.
static void check_row(TokenScore got, double *d_logits, const float *values, const Logits *logits,
                      int32_t token, TokenLoss slopes) {
    double scale = logits->scale, sum = 0, entropy = 0;
    for (int32_t i = 0; i < logits->vocab; i++)
        sum += exp(values[i] * scale);
    for (int32_t i = 0; i < logits->vocab; i++) {
        double probability = exp(values[i] * scale) / sum;
        entropy -= probability > 0 ? probability * log(probability) : 0;
        d_logits[i] = slopes.d_logprob * scale * ((i == token) - probability);
    }
    for (int32_t i = 0; i < logits->vocab; i++) {
        double logprob = values[i] * scale - log(sum);
        d_logits[i] -= slopes.d_entropy * scale * exp(logprob) * (logprob + entropy);
    }
    double logprob = values[token] * scale - log(sum), tolerance = 2e-5 + 1e-6 * fabs(log(sum));
    EXPECT(fabs(got.logprob - logprob) < tolerance, "logprob is %.9g, not %.9g", got.logprob, logprob);
    EXPECT(fabs(got.entropy - entropy) < tolerance, "entropy is %.9g, not %.9g", got.entropy, entropy);
    EXPECT(fabs(got.log_sum - log(sum)) < tolerance, "log_sum is %.9g, not %.9g", got.log_sum, log(sum));
}

static void check_scores(Device *device, int32_t rows, int32_t vocab, float scale) {
    float *values = random_floats((size_t)rows * vocab, 3);
    int32_t *tokens = random_tokens(rows, vocab);
    for (int32_t i = 0; i < vocab; i++)
        values[i] += 100; // exp of these overflows fp32
    for (int32_t i = 0; i < vocab / 2; i++)
        values[vocab + i] -= 1000;
    tokens[1] = vocab - 1;
    values[2 * vocab + tokens[2]] = 30; // a near certainty
    TokenLoss *losses = HOST(TokenLoss, rows);
    for (int32_t row = 0; row < rows; row++)
        losses[row].d_logprob = row == 3 ? 0 : random_floats(1, 1)[0];
    losses[1].d_entropy = losses[rows - 1].d_entropy = rows > 4 ? 0.3F : 0;

    Logits logits = upload_logits(device, values, rows, vocab, scale);
    size_t count = rows * logits.stride;
    TokenScore *scores = score(device, &logits, tokens);
    void *d_logits =
        device->kind == DEVICE_CPU ? (void *)logits.values : test_poisoned_operand(device, count);
    device->ops->logits_backward(device, d_logits, &logits,
                                 test_upload(device, tokens, rows * sizeof(int32_t)), scores,
                                 test_upload(device, losses, rows * sizeof(TokenLoss)));

    const TokenScore *got = test_download(device, scores, rows * sizeof(TokenScore));
    const float *got_d = test_download_operand(device, d_logits, count);
    double *wanted_d = HOST(double, count);
    for (int32_t row = 0; row < rows; row++) {
        describe("vocabulary %d, row %d", vocab, row);
        check_row(got[row], wanted_d + row * logits.stride, values + row * vocab, &logits, tokens[row],
                  losses[row]);
        for (int64_t col = vocab; col < logits.stride; col++)
            EXPECT(got_d[row * logits.stride + col] == 0, "d_logits is not zero in column %d", (int)col);
    }
    describe("vocabulary %d", vocab);
    expect_close("d_logits", got_d, wanted_d, rows, logits.stride, 2 * operand_tolerance(device));
}

void scores_match_reference(Device *device) {
    check_scores(device, 4, 7, 1);
    check_scores(device, 5, 256, 0.5F);
    check_scores(device, 70, 1009, 1 / 0.7F);
    check_scores(device, 4, 151936, 1);
}

void scores_ignore_the_batch(Device *device) {
    enum { ROWS = 150, VOCAB = 5003, FIELDS = sizeof(TokenScore) / sizeof(float) };
    const float *values = random_floats(ROWS * VOCAB, 3);
    const int32_t *tokens = random_tokens(ROWS, VOCAB), counts[] = {1, 2, 9, 64};
    Logits whole = upload_logits(device, values, ROWS, VOCAB, 1.25F);
    const float *wanted = test_download(device, score(device, &whole, tokens), ROWS * sizeof(TokenScore));
    for (size_t i = 0; i < LENGTH(counts); i++) {
        int32_t rows = counts[i], first = ROWS - 2 * rows;
        describe("%d rows from row %d", rows, first);
        Logits part = upload_logits(device, values + first * VOCAB, rows, VOCAB, whole.scale);
        const float *got =
            test_download(device, score(device, &part, tokens + first), rows * sizeof(TokenScore));
        expect_same_bits("scores", got, wanted + first * FIELDS, rows * FIELDS);
    }
}
