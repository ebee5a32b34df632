#include "tests/kernels/logits.h"

#include "tests/kernels/cases.h"

Logits upload_logits(Device *device, const float *values, int32_t rows, int32_t vocab, float scale) {
    int64_t stride = ROUND_UP(vocab, VOCAB_BLOCK), count = rows * stride;
    float *padded = NEW(float, count);
    for (int64_t row = 0; row < rows; row++) {
        memcpy(padded + row * stride, values + row * vocab, vocab * sizeof(float));
        for (int64_t col = vocab; col < stride; col++)
            padded[row * stride + col] = col % 2 ? NAN : 1e30F;
    }
    Logits logits = {rows,
                     vocab,
                     stride,
                     scale,
                     test_upload_floats(device, padded, count),
                     test_poisoned(device, count / VOCAB_BLOCK * sizeof(BlockSoftmax))};
    free(padded);
    device->ops->softmax_blocks(device, &logits);
    return logits;
}
