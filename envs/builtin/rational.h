// Exact fractions of 64-bit integers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// In lowest terms, with a positive denominator. A denominator of 0 means that there is no exact value, after
// an overflow or a division by zero, and spreads to every result.
typedef struct {
    int64_t numerator, denominator;
} Rational;

#define RATIONAL_UNKNOWN ((Rational){0, 0})

static inline Rational rational_whole(int64_t value) {
    return (Rational){value, 1};
}

static inline bool rational_is_known(Rational a) {
    return a.denominator != 0;
}

Rational rational_of(__int128 numerator, __int128 denominator);
Rational rational_negate(Rational a);
Rational rational_add(Rational a, Rational b);
Rational rational_multiply(Rational a, Rational b);
Rational rational_divide(Rational a, Rational b);
Rational rational_floor(Rational a);
// Unknown unless the exponent is whole.
Rational rational_power(Rational base, Rational exponent);
