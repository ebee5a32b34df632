// From logits to log-probabilities and the loss, and back.
#include "kernels/cpu/softmax.h"

#include "kernels/formulas.h"

static BlockSoftmax block_softmax(LogitRow row, int64_t block) {
    float z[VOCAB_BLOCK];
    scale_block(z, row, block);
    Vec maxima = vec_all(-FLT_MAX); // not -∞, so that a block of -∞ has a sum of zero
    for (int64_t i = 0; i < VOCAB_BLOCK; i += LANES)
        maxima = vec_max(vec_load(z + i), maxima);
    float maximum = maxima[0];
    for (int lane = 1; lane < LANES; lane++)
        maximum = LARGER(maxima[lane], maximum);
    maximum += 0.0F; // which lane held a zero must not decide its sign

    LaneSums sums = {0}, moments = {0};
    for (int64_t first = 0; first < VOCAB_BLOCK; first += SUM_LANES) {
        UNROLL for (int64_t part = 0; part < SUM_VECTORS; part++) {
            Vec shifted = vec_max(vec_all(-FLT_MAX), vec_load(z + first + part * LANES) - maximum);
            Vec weight = vec_exp(shifted);
            sums.parts[part] += weight;
            moments.parts[part] = vec_fma(weight, shifted, moments.parts[part]);
        }
    }
    return (BlockSoftmax){maximum, lane_total(sums), lane_total(moments)};
}

void KERNEL(softmax_blocks)(Device *device, const Logits *logits) {
    REQUIRE(logits->stride == (int64_t)ROUND_UP(logits->vocab, VOCAB_BLOCK));
    PARALLEL_FOR(device, 4 * logits->stride * logits->rows)
    for (int64_t index = 0; index < logits->rows; index++) {
        LogitRow row = logit_row(logits, index);
        for (int64_t block = 0; block < row.block_count; block++)
            row.blocks[block] = block_softmax(row, block);
    }
}

static TokenScore score_column(LogitRow row, int32_t column) {
    float maximum = row_maximum(row);
    double sum = 0, moment = 0;
    for (int64_t index = 0; index < row.block_count; index++) {
        BlockSoftmax block = row.blocks[index];
        double weight = scalar_exp(block.max - maximum), shift = (double)block.max - maximum;
        sum += weight * block.sum;
        moment += weight * (block.moment + shift * block.sum);
    }
    double log_sum = log(sum), shifted = (double)(row.values[column] * row.scale) - maximum;
    return (TokenScore){(float)(shifted - log_sum), (float)(log_sum - moment / sum),
                        (float)(maximum + log_sum)};
}

void KERNEL(score)(Device *device, TokenScore *scores, const Logits *logits, const int32_t *tokens) {
    PARALLEL_FOR(device, logits->stride * logits->rows / 4)
    for (int64_t row = 0; row < logits->rows; row++) {
        int32_t column = tokens[row] - logits->first;
        if (column >= 0 && column < logits->vocab)
            scores[row] = score_column(logit_row(logits, row), column);
        else
            REQUIRE(logits->all_blocks);
    }
}

void KERNEL(loss)(Device *device, TokenLoss *losses, const TokenScore *scores, const LossInputs *inputs,
                  int32_t rows, LossSettings settings) {
    (void)device;
    for (int32_t row = 0; row < rows; row++)
        losses[row] = token_loss(scores[row], inputs[row], settings);
}

void KERNEL(logits_backward)(Device *device, void *d_logits, const Logits *logits, const int32_t *tokens,
                             const TokenScore *scores, const TokenLoss *losses) {
    const int64_t stride = logits->stride, vocab = logits->vocab;
    PARALLEL_FOR(device, 4 * stride * logits->rows)
    for (int64_t row = 0; row < logits->rows; row++) {
        const float *values = logits->values + row * stride;
        float *out = (float *)d_logits + row * stride;
        float scale = logits->scale, slope = losses[row].d_logprob * scale;
        float entropy_slope = losses[row].d_entropy * scale;
        TokenScore score = scores[row];
        for (int64_t i = 0; i < vocab; i += LANES) {
            Vec logprobs = vec_load(values + i) * scale - score.log_sum, factor = vec_all(slope);
            if (entropy_slope != 0) // entropy_derivative, a vector at a time
                factor += entropy_slope * (vec_max(vec_all(LEAST_LOGPROB), logprobs) + score.entropy);
            vec_store(out + i, -factor * vec_exp(logprobs));
        }
        for (int64_t i = vocab; i < stride; i++)
            out[i] = 0;
        int32_t column = tokens[row] - logits->first;
        if (column < 0 || column >= vocab)
            continue;
        // 1 - p, without the cancellation that a confident token would suffer.
        out[column] = -slope * expm1f(score.logprob);
        if (entropy_slope != 0)
            out[column] += entropy_slope * entropy_derivative(score.logprob, score.entropy);
    }
}
