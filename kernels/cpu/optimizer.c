// Operations on runs of weights and gradients.
#include "kernels/cpu/kernels.h"
#include "kernels/formulas.h"

#include <string.h>

void KERNEL(narrow)(Device *device, void *operand, const float *wide, int64_t count) {
    if (operand == wide)
        return;
    PARALLEL_FOR(device, count)
    for (int64_t i = 0; i < count; i++)
        ((float *)operand)[i] = wide[i];
}

void KERNEL(add_parts)(Device *device, float *out, const float *addend, const float *parts, int32_t count,
                       int64_t stride, int64_t size) {
    enum { RUN = 1024 };
    PARALLEL_FOR(device, count * size)
    for (int64_t at = 0; at < size; at += RUN) {
        int64_t length = SMALLER(RUN, size - at);
        float sum[RUN];
        memcpy(sum, parts + at, (size_t)length * sizeof(float));
        for (int32_t part = 1; part < count + (addend != NULL); part++) {
            const float *next = (part < count ? parts + part * stride : addend) + at;
            for (int64_t i = 0; i < length; i++)
                sum[i] += next[i];
        }
        memcpy(out + at, sum, (size_t)length * sizeof(float));
    }
}

static void update_run(float *restrict master, float *restrict first, float *restrict second,
                       const int32_t *restrict gradient, int64_t count, AdamStep step) {
    for (int64_t i = 0; i < count; i++)
        master[i] = adamw_update(master[i], (float)gradient[i], &first[i], &second[i], step);
}

// Here and below, the run starts at the logical index `first`.
static void update_byte_run(const AdamState *state, int64_t at, int64_t first, int64_t count, AdamStep step) {
    float *restrict master = state->master + at;
    const int32_t *restrict gradient = state->gradient + at;
    uint8_t *restrict means = (uint8_t *)state->first_moment + at, *restrict squares =
                                                                       (uint8_t *)state->second_moment + at;
    for (int64_t i = 0; i < count; i++)
        master[i] =
            adamw_update_bytes(master[i], (float)gradient[i], &means[i], &squares[i], step, first + i);
}

static uint64_t hash_run(const float *values, int64_t first, int64_t count) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        hash += hash_term((uint64_t)(first + i), bits);
    }
    return hash;
}

void KERNEL(adamw)(Device *device, const AdamState *state, AdamStep step) {
    const int64_t run = 4096; // still in cache when it is copied and hashed
    Region region = state->region;
    if (region.cols == region.stride)
        region = (Region){1, region.rows * region.cols, region.first};
    uint64_t hash = 0;
#pragma omp parallel for collapse(2) reduction(+ : hash) num_threads(cpu_threads(device, 8 * region.rows * region.cols))
    for (int64_t row = 0; row < region.rows; row++) {
        for (int64_t col = 0; col < region.cols; col += run) {
            int64_t at = row * region.cols + col, count = SMALLER(run, region.cols - col);
            int64_t first = region.first + row * region.stride + col;
            if (state->has_byte_moments)
                update_byte_run(state, at, first, count, step);
            else
                update_run(state->master + at, (float *)state->first_moment + at,
                           (float *)state->second_moment + at, state->gradient + at, count, step);
            if (state->weights != state->master)
                memcpy((float *)state->weights + at, state->master + at, (size_t)count * sizeof(float));
            hash += hash_run(state->master + at, first, count);
        }
    }
    if (state->stats)
        state->stats->hash += hash;
}

void KERNEL(initialize)(Device *device, float *values, Region region, uint64_t key, float mean,
                        float deviation) {
#pragma omp parallel for collapse(2) num_threads(cpu_threads(device, 8 * region.rows * region.cols))
    for (int64_t row = 0; row < region.rows; row++)
        for (int64_t col = 0; col < region.cols; col++)
            values[row * region.cols + col] =
                mean + deviation * initial_weight(key, (uint64_t)(region.first + row * region.stride + col));
}
