// The gradient's integer sums.
#include "kernels/cpu/kernels.h"
#include "kernels/formulas.h"

#include <string.h>

enum { PIECE = 1024 };

// Returns the carries, which are so rare that a second loop finds them, and the first can be vectorized.
static uint64_t add_piece(int32_t *restrict sums, const int32_t *restrict terms, int64_t first,
                          int64_t count) {
    int32_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        sums[i] = wrapping_add(sums[i], terms[i]);
        signs |= wrap_sign(sums[i], terms[i]);
    }
    uint64_t carries = 0;
    for (int64_t i = 0; signs < 0 && i < count; i++)
        carries += carry_term(first + i, carry_of(sums[i], terms[i]));
    return carries;
}

static void accumulate_run(Device *device, const Accumulation *run, bool is_first) {
    uint32_t largest = 0;
    uint64_t carries = 0;
#pragma omp parallel for reduction(max : largest) reduction(+ : carries) num_threads(cpu_threads(device, run->count))
    for (int64_t at = 0; at < run->count; at += PIECE) {
        const float *values = (const float *)run->terms + at;
        int64_t count = SMALLER(PIECE, run->count - at);
        int32_t terms[PIECE];
        for (int64_t i = 0; i < count; i++) {
            largest = LARGER(largest, magnitude_bits(values[i]));
            terms[i] = fixed_point(values[i], run->scale);
        }
        if (is_first)
            memcpy(run->sums + at, terms, (size_t)count * sizeof *terms);
        else
            carries += add_piece(run->sums + at, terms, run->first + at, count);
    }
    stats_add(run->stats, (TensorStats){.largest = largest, .hash = carries});
}

void KERNEL(accumulate)(Device *device, const Accumulation *runs, int32_t count, bool is_first) {
    for (const Accumulation *run = runs; run < runs + count; run++)
        if (run->count > 0)
            accumulate_run(device, run, is_first);
}

void KERNEL(add_sums)(Device *device, const Accumulation *run, int32_t parts, int64_t stride) {
    uint64_t carries = 0;
#pragma omp parallel for reduction(+ : carries) num_threads(cpu_threads(device, parts * run->count))
    for (int64_t at = 0; at < run->count; at += PIECE)
        for (int32_t part = 0; part < parts; part++)
            carries += add_piece(run->sums + at, (const int32_t *)run->terms + part * stride + at,
                                 run->first + at, SMALLER(PIECE, run->count - at));
    run->stats->hash += carries;
}
