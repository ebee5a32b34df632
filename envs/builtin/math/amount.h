// Numbers of any size that can be told apart exactly. A rational one also carries its remainder by a large
// prime, so 2^{2024} equals 4^{1012} and differs from 2^{2024} + 1 with no arithmetic on long numbers.
#pragma once

#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double complex rounded;          // may have overflowed
    uint64_t numerator, denominator; // modulo the prime; a denominator of 0 means that it is not exact
} Amount;

// It equals nothing, and spreads to every result.
#define AMOUNT_NONE ((Amount){NAN})

static inline Amount amount_inexact(double complex rounded) {
    return (Amount){rounded};
}

static inline bool amount_is_exact(Amount a) {
    return a.denominator != 0;
}

static inline bool amount_exists(Amount a) {
    return amount_is_exact(a) || isfinite(cabs(a.rounded));
}

Amount amount_whole(int64_t whole);
// For a variable, or for a constant such as pi that solves no polynomial: any remainder will do for those.
Amount amount_symbol(uint64_t key, double rounded);
bool amount_is_whole(Amount a, int64_t *whole);

Amount amount_negate(Amount a);
Amount amount_add(Amount a, Amount b);
Amount amount_subtract(Amount a, Amount b);
Amount amount_multiply(Amount a, Amount b);
Amount amount_divide(Amount a, Amount b);
Amount amount_power(Amount base, Amount exponent);

// To 12 digits, unless both are exact.
bool amount_equal(Amount a, Amount b);
