#include "envs/builtin/rational.h"

static __int128 magnitude(__int128 value) {
    return value < 0 ? -value : value;
}

Rational rational_of(__int128 numerator, __int128 denominator) {
    if (denominator == 0)
        return RATIONAL_UNKNOWN;
    __int128 common = magnitude(denominator);
    for (__int128 rest = magnitude(numerator); rest != 0;) {
        __int128 next = common % rest;
        common = rest;
        rest = next;
    }
    numerator /= denominator < 0 ? -common : common;
    denominator = magnitude(denominator) / common;
    if (magnitude(numerator) > INT64_MAX || denominator > INT64_MAX)
        return RATIONAL_UNKNOWN;
    return (Rational){(int64_t)numerator, (int64_t)denominator};
}

Rational rational_negate(Rational a) {
    return rational_of(-(__int128)a.numerator, a.denominator);
}

Rational rational_add(Rational a, Rational b) {
    return rational_of((__int128)a.numerator * b.denominator + (__int128)b.numerator * a.denominator,
                       (__int128)a.denominator * b.denominator);
}

Rational rational_multiply(Rational a, Rational b) {
    return rational_of((__int128)a.numerator * b.numerator, (__int128)a.denominator * b.denominator);
}

Rational rational_divide(Rational a, Rational b) {
    return rational_multiply(a, rational_of(b.denominator, b.numerator));
}

Rational rational_floor(Rational a) {
    if (!rational_is_known(a))
        return a;
    return rational_whole(a.numerator / a.denominator - (a.numerator % a.denominator < 0));
}

Rational rational_power(Rational base, Rational exponent) {
    if (exponent.denominator != 1 || !rational_is_known(base))
        return RATIONAL_UNKNOWN;
    Rational result = rational_whole(1);
    for (__int128 left = magnitude(exponent.numerator); left > 0; left /= 2) {
        if (left % 2)
            result = rational_multiply(result, base);
        base = rational_multiply(base, base);
    }
    return exponent.numerator < 0 ? rational_divide(rational_whole(1), result) : result;
}
