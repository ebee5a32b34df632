#include "envs/builtin/math/amount.h"

#include <stdlib.h>

// Twice a prime plus one, so that the powers of a number do not repeat early.
static const uint64_t PRIME = 2685821657736338867;
static const double TOLERANCE = 1e-12, MAX_WHOLE = 1e15;

static uint64_t times(uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)a * b % PRIME);
}

static bool same_remainder(Amount a, Amount b) {
    return times(a.numerator, b.denominator) == times(b.numerator, a.denominator);
}

Amount amount_whole(int64_t whole) {
    uint64_t size = (uint64_t)llabs(whole) % PRIME;
    return (Amount){(double)whole, whole < 0 ? PRIME - size : size, 1};
}

Amount amount_symbol(uint64_t key, double rounded) {
    return (Amount){rounded, key % PRIME, 1};
}

bool amount_is_whole(Amount a, int64_t *whole) {
    if (!amount_is_exact(a) || !(cabs(a.rounded) < MAX_WHOLE))
        return false;
    *whole = llround(creal(a.rounded));
    return same_remainder(a, amount_whole(*whole));
}

Amount amount_negate(Amount a) {
    return (Amount){-a.rounded, (PRIME - a.numerator) % PRIME, a.denominator};
}

Amount amount_add(Amount a, Amount b) {
    return (Amount){a.rounded + b.rounded,
                    (times(a.numerator, b.denominator) + times(b.numerator, a.denominator)) % PRIME,
                    times(a.denominator, b.denominator)};
}

Amount amount_subtract(Amount a, Amount b) {
    return amount_add(a, amount_negate(b));
}

Amount amount_multiply(Amount a, Amount b) {
    return (Amount){a.rounded * b.rounded, times(a.numerator, b.numerator),
                    times(a.denominator, b.denominator)};
}

Amount amount_divide(Amount a, Amount b) {
    if (!amount_exists(b) || (amount_is_exact(b) ? b.numerator == 0 : b.rounded == 0))
        return AMOUNT_NONE;
    Amount inverse = {1, b.denominator, amount_is_exact(b) ? b.numerator : 0};
    Amount quotient = amount_multiply(a, inverse);
    quotient.rounded = a.rounded / b.rounded;
    return quotient;
}

// A zero with a minus sign would put a negative number on the wrong side of the cut.
static double complex rounded_power(double complex base, double complex exponent) {
    if (cimag(base) != 0)
        return cpow(base, exponent);
    bool real = cimag(exponent) == 0 && (creal(base) >= 0 || creal(exponent) == floor(creal(exponent)));
    return real ? pow(creal(base), creal(exponent)) : cpow(creal(base), exponent);
}

Amount amount_power(Amount base, Amount exponent) {
    int64_t count;
    if (!amount_exists(base) || !amount_exists(exponent))
        return AMOUNT_NONE;
    if (!amount_is_whole(exponent, &count)) {
        bool in_range = isfinite(cabs(base.rounded)) && isfinite(cabs(exponent.rounded));
        return in_range ? amount_inexact(rounded_power(base.rounded, exponent.rounded)) : AMOUNT_NONE;
    }
    Amount result = amount_whole(1), square = count < 0 ? amount_divide(result, base) : base;
    for (int64_t left = llabs(count); left > 0; left /= 2, square = amount_multiply(square, square))
        if (left % 2)
            result = amount_multiply(result, square);
    return result;
}

bool amount_equal(Amount a, Amount b) {
    if (amount_is_exact(a) && amount_is_exact(b))
        return same_remainder(a, b);
    double size = fmax(cabs(a.rounded), cabs(b.rounded)); // 0 may be what is left of any tiny number
    return isnormal(size) && cabs(a.rounded - b.rounded) <= TOLERANCE * size;
}
