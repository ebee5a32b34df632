#include "kernels/cpu/norm.h"

#include <string.h>

void KERNEL(norm)(Device *device, void *out, const Norm *norm) {
    int64_t width = norm->width;
    PARALLEL_FOR(device, 2 * width * norm->rows)
    for (int64_t row = 0; row < norm->rows; row++)
        normalize((float *)out + row * width, norm->x + row * width, norm->gain, width, norm->epsilon);
}

void KERNEL(norm_backward)(Device *device, float *d_x, void *d_x_operand, void *d_gain, const float *d_out,
                           const Norm *norm) {
    if (norm->rows == 0)
        return;
    int64_t width = norm->width, bands = CEIL_DIV(norm->rows, BAND_ROWS);
    size_t row_bytes = (size_t)width * sizeof(float);
    Scratch scratch = cpu_scratch(device, (size_t)bands * row_bytes, row_bytes);
    PARALLEL_FOR(device, 4 * width * norm->rows)
    for (int64_t band = 0; band < bands; band++) {
        float *band_d_gain = memset((float *)scratch.shared + band * width, 0, row_bytes);
        float *d_row = scratch_slice(scratch);
        for (int64_t row = band * BAND_ROWS; row < SMALLER((band + 1) * BAND_ROWS, norm->rows); row++) {
            int64_t at = row * width;
            normalize_backward(d_row, band_d_gain, d_out + at, norm->x + at, norm->gain, width,
                               norm->epsilon);
            for (int64_t i = 0; i < width; i++)
                d_x[at + i] += d_row[i];
            if (d_x_operand != d_x)
                memcpy((float *)d_x_operand + at, d_x + at, row_bytes);
        }
    }
    add_bands(d_gain, scratch.shared, bands, width, width);
}
