// One register of floats: all that differs between instruction sets.
//
// Every operation works lane by lane and rounds as the scalar one does, so LANES changes no bits.
// Sums across lanes go through `dot`, which has SUM_LANES lanes on every machine.
#pragma once

#include <math.h>
#include <stdint.h>

#if defined(__AVX512F__)
#include <immintrin.h>
enum { LANES = 16 };
#elif defined(__AVX2__) && defined(__FMA__)
#define VECTOR_AVX2
#include <immintrin.h>
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t VecMask __attribute__((vector_size(sizeof(Vec)))); // what comparing two Vec gives
typedef uint32_t VecBits __attribute__((vector_size(sizeof(Vec))));
typedef float UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(4), may_alias));

INLINE Vec vec_all(float value) {
    return value - (Vec){0}; // unlike adding zero, this keeps the sign of -0
}

INLINE Vec vec_load(const float *from) {
    return *(const UnalignedVec *)from;
}

INLINE void vec_store(float *to, Vec value) {
    *(UnalignedVec *)to = value;
}

// a × b + c, rounded once.
INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(VECTOR_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#else
    return (Vec){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                 fmaf(a[3], b[3], c[3])};
#endif
}

#ifdef VECTOR_AVX2
INLINE __m256i first_lanes(int64_t count) {
    return (__m256i)((VecMask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}
#endif

// Reads no more than `count` floats. The other lanes are zero.
INLINE Vec vec_load_up_to(const float *from, int64_t count) {
    if (count >= LANES)
        return vec_load(from);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(VECTOR_AVX2)
    return _mm256_maskload_ps(from, first_lanes(count));
#else
    return (Vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

INLINE void vec_store_up_to(float *to, Vec value, int64_t count) {
    if (count >= LANES) {
        vec_store(to, value);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
#elif defined(VECTOR_AVX2)
    _mm256_maskstore_ps(to, first_lanes(count), value);
#else
    for (int lane = 0; lane < count; lane++)
        to[lane] = value[lane];
#endif
}

INLINE Vec vec_select(VecMask where, Vec then, Vec otherwise) {
    return (Vec)((where & (VecMask)then) | (~where & (VecMask)otherwise));
}

// b, if either is NaN.
INLINE Vec vec_max(Vec a, Vec b) {
    return vec_select(a > b, a, b);
}

// Within about one unit in the last place. It is 0 below -87, exp(88) above 88, and keeps NaN.
INLINE Vec vec_exp(Vec x) {
    const float log2_e = 0x1.715476p0F, ln2_high = 0x1.62e43p-1F, ln2_low = -0x1.05c61p-29F;
    const float rounder = 0x1.8p23F + 127; // leaves an integer, with the exponent's bias, in the low bits
    VecMask vanishes = x < -87.0F;
    x = vec_select(x > 88.0F, vec_all(88), vec_select(vanishes, vec_all(0), x));
    // x = n ln 2 + r, with |r| at most ln 2 / 2, where eight terms of the series are enough.
    Vec biased = vec_fma(x, vec_all(log2_e), vec_all(rounder));
    Vec n = biased - rounder;
    Vec r = vec_fma(n, vec_all(-ln2_low), vec_fma(n, vec_all(-ln2_high), x));
    Vec series = vec_fma(r, vec_all(1.0F / 5040), vec_all(1.0F / 720));
    series = vec_fma(series, r, vec_all(1.0F / 120));
    series = vec_fma(series, r, vec_all(1.0F / 24));
    series = vec_fma(series, r, vec_all(1.0F / 6));
    series = vec_fma(series, r, vec_all(0.5F));
    series = vec_fma(series, r, vec_all(1));
    series = vec_fma(series, r, vec_all(1));
    return vec_select(vanishes, vec_all(0), series * (Vec)((VecBits)biased << 23));
}

INLINE float scalar_exp(float x) {
    return vec_exp(vec_all(x))[0];
}

enum { SUM_LANES = 16, SUM_VECTORS = SUM_LANES / LANES };

// Element i of a sum goes to lane i mod SUM_LANES.
typedef struct {
    Vec parts[SUM_VECTORS];
} LaneSums;

// Folds the upper half of the lanes onto the lower until one is left.
INLINE float lane_total(LaneSums sums) {
    UNROLL for (int half = SUM_VECTORS / 2; half > 0; half /= 2) {
        UNROLL for (int part = 0; part < half; part++) {
            sums.parts[part] += sums.parts[part + half];
        }
    }
    Vec last = sums.parts[0];
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL for (int lane = 0; lane < half; lane++) {
            last[lane] += last[lane + half];
        }
    }
    return last[0];
}

static inline float dot(const float *a, const float *b, int64_t count) {
    LaneSums sums = {0};
    for (int64_t first = 0; first < count; first += SUM_LANES) {
        UNROLL for (int64_t part = 0; part < SUM_VECTORS; part++) {
            int64_t at = first + part * LANES;
            if (at < count)
                sums.parts[part] = vec_fma(vec_load_up_to(a + at, count - at),
                                           vec_load_up_to(b + at, count - at), sums.parts[part]);
        }
    }
    return lane_total(sums);
}
