// The RMS norm of one run of floats, which rows and attention heads share.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vector.h"

static inline float inverse_rms(const float *x, int64_t width, float epsilon) {
    return 1 / sqrtf(dot(x, x, width) / (float)width + epsilon);
}

// `out` may be `x`.
static inline void normalize(float *out, const float *x, const float *gain, int64_t width, float epsilon) {
    float inverse = inverse_rms(x, width, epsilon);
    for (int64_t i = 0; i < width; i++)
        out[i] = x[i] * inverse * gain[i];
}

// Writes d_x, which may be `d_out`, and adds to d_gain.
static inline void normalize_backward(float *d_x, float *d_gain, const float *d_out, const float *x,
                                      const float *gain, int64_t width, float epsilon) {
    float inverse = inverse_rms(x, width, epsilon);
    for (int64_t i = 0; i < width; i++)
        d_gain[i] = fmaf(d_out[i], x[i] * inverse, d_gain[i]);
    for (int64_t i = 0; i < width; i++)
        d_x[i] = d_out[i] * gain[i];
    float along_x = dot(d_x, x, width) * inverse * inverse / (float)width;
    for (int64_t i = 0; i < width; i++)
        d_x[i] = inverse * fmaf(-along_x, x[i], d_x[i]);
}

// A gradient that all rows share is summed within bands of this many rows, and then over the bands.
enum { BAND_ROWS = 32 };

// out[i] = Σ bands[band × stride + i], in the order of the bands.
static inline void add_bands(float *out, const float *bands, int64_t count, int64_t stride, int64_t width) {
    for (int64_t i = 0; i < width; i++)
        out[i] = 0;
    for (int64_t band = 0; band < count; band++)
        for (int64_t i = 0; i < width; i++)
            out[i] += bands[band * stride + i];
}
