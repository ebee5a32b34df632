// out = gate × sigmoid(gate) × up.
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vector.h"

INLINE Vec sigmoid(Vec x) {
    return 1.0F / (1.0F + vec_exp(-x));
}

void KERNEL(swiglu)(Device *device, void *out, const void *gate_up, int32_t rows, int32_t width) {
    PARALLEL_FOR(device, (int64_t)4 * rows * width)
    for (int64_t row = 0; row < rows; row++) {
        const float *gates = (const float *)gate_up + row * 2 * width, *ups = gates + width;
        for (int64_t i = 0; i < width; i += LANES) {
            Vec gate = vec_load_up_to(gates + i, width - i), up = vec_load_up_to(ups + i, width - i);
            vec_store_up_to((float *)out + row * width + i, gate * sigmoid(gate) * up, width - i);
        }
    }
}

void KERNEL(swiglu_backward)(Device *device, void *d_gate_up, const void *d_out, const void *gate_up,
                             int32_t rows, int32_t width) {
    PARALLEL_FOR(device, (int64_t)6 * rows * width)
    for (int64_t row = 0; row < rows; row++) {
        const float *gates = (const float *)gate_up + row * 2 * width, *ups = gates + width;
        float *d_gates = (float *)d_gate_up + row * 2 * width, *d_ups = d_gates + width;
        for (int64_t i = 0; i < width; i += LANES) {
            Vec gate = vec_load_up_to(gates + i, width - i), up = vec_load_up_to(ups + i, width - i);
            Vec d = vec_load_up_to((const float *)d_out + row * width + i, width - i), open = sigmoid(gate);
            vec_store_up_to(d_gates + i, d * up * open * (1.0F + gate * (1.0F - open)), width - i);
            vec_store_up_to(d_ups + i, d * gate * open, width - i);
        }
    }
}
