// From logits to log-probabilities and the loss, and back.
#include "kernels/cuda/softmax.cuh"

constexpr int THREADS = 256;

static __global__ void softmax_blocks_kernel(Logits logits) {
    await_earlier_kernels();
    LogitRow row(logits, blockIdx.x);
    int wanted = (blockIdx.y * THREADS + threadIdx.x) / BLOCK_LANES, block = min(wanted, row.block_count - 1);
    Floats<2> pairs[LANE_LOGITS / 2];
#pragma unroll
    for (int i = 0; i < LANE_LOGITS; i += 2)
        pairs[i / 2] = load<2>(row.values + block * VOCAB_BLOCK + lane_column(i));
    BlockSoftmax result =
        block_softmax(logits, block * VOCAB_BLOCK, [&](int i) { return pairs[i / 2].at[i % 2]; });
    if (threadIdx.x % BLOCK_LANES == 0 && block == wanted)
        row.blocks[block] = result;
}

void cuda_softmax_blocks(Device *device, const Logits *logits) {
    dim3 blocks(logits->rows, CEIL_DIV(logits->stride / VOCAB_BLOCK * BLOCK_LANES, THREADS));
    launch(device, softmax_blocks_kernel, {blocks, THREADS}, *logits);
}

static __global__ void score_kernel(TokenScore *scores, Logits logits, const int32_t *tokens) {
    await_earlier_kernels();
    LogitRow row(logits, blockIdx.x);
    int column = tokens[blockIdx.x] - logits.first;
    if (column < 0 || column >= logits.vocab)
        return;
    float chosen = row.values[column] * logits.scale;
    float top = row.largest<THREADS>(), sum = 0, moment = 0;
    for (int i = threadIdx.x; i < row.block_count; i += THREADS) {
        BlockSoftmax block = row.blocks[i];
        float shift = block.max - top, weight = expf(shift);
        sum = fmaf(weight, block.sum, sum);
        moment = weight > 0 ? fmaf(weight, fmaf(shift, block.sum, block.moment), moment) : moment;
    }
    sum = block_reduce<THREADS>(sum, Sum());
    moment = block_reduce<THREADS>(moment, Sum());
    float log_sum = logf(sum);
    if (threadIdx.x == 0)
        scores[blockIdx.x] = {chosen - top - log_sum, log_sum - moment / sum, top + log_sum};
}

void cuda_score(Device *device, TokenScore *scores, const Logits *logits, const int32_t *tokens) {
    launch(device, score_kernel, {unsigned(logits->rows), THREADS}, scores, *logits, tokens);
}

static __global__ void loss_kernel(TokenLoss *losses, const TokenScore *scores, const LossInputs *inputs,
                                   int32_t rows, LossSettings settings) {
    await_earlier_kernels();
    int64_t row = thread_index();
    if (row < rows)
        losses[row] = token_loss(scores[row], inputs[row], settings);
}

void cuda_loss(Device *device, TokenLoss *losses, const TokenScore *scores, const LossInputs *inputs,
               int32_t rows, LossSettings settings) {
    launch(device, loss_kernel, grid_for(rows), losses, scores, inputs, rows, settings);
}

constexpr int RUN = 8;

// Blocks go along a row first, since neighbouring blocks run at the same time.
static __global__ void logits_backward_kernel(bf16 *d_logits, Logits logits, const int32_t *tokens,
                                              const TokenScore *scores, const TokenLoss *losses) {
    await_earlier_kernels();
    int col = RUN * int(thread_index());
    for (int64_t row = blockIdx.y; row < logits.rows && col < logits.stride; row += gridDim.y) {
        Floats<RUN> values = load<RUN>(logits.values + row * logits.stride + col), d;
        float slope = losses[row].d_logprob * logits.scale, log_sum = scores[row].log_sum;
        float entropy_slope = losses[row].d_entropy * logits.scale;
        int chosen = tokens[row] - logits.first;
        for (int i = 0; i < RUN; i++) {
            float probability = fast_exp(values.at[i] * logits.scale - log_sum);
            d.at[i] = col + i < logits.vocab ? slope * (float(col + i == chosen) - probability) : 0;
        }
        if (entropy_slope != 0) {
            for (int i = 0; i < RUN; i++) {
                float logprob = values.at[i] * logits.scale - log_sum;
                if (col + i < logits.vocab)
                    d.at[i] += entropy_slope * entropy_derivative(logprob, scores[row].entropy);
            }
        }
        store(d_logits + row * logits.stride + col, d);
    }
}

void cuda_logits_backward(Device *device, void *d_logits, const Logits *logits, const int32_t *tokens,
                          const TokenScore *scores, const TokenLoss *losses) {
    dim3 blocks(CEIL_DIV(logits->stride, RUN * THREADS), SMALLER(logits->rows, 65535));
    launch(device, logits_backward_kernel, {blocks, THREADS}, d_logits, *logits, tokens, scores, losses);
}
