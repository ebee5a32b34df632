#include "base/convert.h"

#include "base/byte_float.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float from_bf16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint16_t to_bf16(float value) {
    uint32_t bits = bits_of(value);
    if (isnan(value))
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static float from_f16(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? (float)fraction * 0x1p-24F
                                 : (float)(fraction + 1024) * (float)(1U << exponent) * 0x1p-25F;
    return half >> 15 ? -size : size;
}

static uint16_t to_f16(float value) {
    uint32_t sign = bits_of(value) >> 16 & 0x8000;
    float size = fabsf(value);
    if (isnan(value))
        return (uint16_t)(sign | 0x7e00);
    if (size >= 65520.0F)
        return (uint16_t)(sign | 0x7c00);
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)lrintf(size * 0x1p24F));
    uint32_t rebiased = bits_of(size) - ((127U - 15U) << 23);
    return (uint16_t)(sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13);
}

void dtype_widen(float *out, const void *in, Dtype dtype, size_t count) {
    if (dtype == DTYPE_F32) {
        memcpy(out, in, count * sizeof(float));
        return;
    }
    if (dtype_size(dtype) == 1) {
        for (size_t i = 0; i < count; i++)
            out[i] = byte_float_value(((const uint8_t *)in)[i], dtype);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, (const char *)in + i * sizeof half, sizeof half);
        out[i] = dtype == DTYPE_BF16 ? from_bf16(half) : from_f16(half);
    }
}

void dtype_narrow(void *out, Dtype dtype, const float *in, size_t count) {
    if (dtype == DTYPE_F32) {
        memcpy(out, in, count * sizeof(float));
        return;
    }
    if (dtype_size(dtype) == 1) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)out)[i] = byte_float_code(in[i], dtype, BYTE_FLOAT_STEP / 2);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t half = dtype == DTYPE_BF16 ? to_bf16(in[i]) : to_f16(in[i]);
        memcpy((char *)out + i * sizeof half, &half, sizeof half);
    }
}
