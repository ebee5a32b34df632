#include "text/shuffle.h"

#include "base/fail.h"
#include "base/random.h"

// Halves of only a few bits need this many rounds for every order to be about as likely.
enum { ROUNDS = 12 };

// A keyed permutation of the numbers of 2 * `half_bits` bits.
static uint64_t feistel(uint64_t key, int half_bits, uint64_t value) {
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    uint64_t left = value >> half_bits, right = value & mask;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t mixed = left ^ (random_at(random_at(key, round), right) & mask);
        left = right;
        right = mixed;
    }
    return left << half_bits | right;
}

int64_t shuffled_row(uint64_t seed, int64_t count, int64_t position) {
    REQUIRE(count > 0 && position >= 0);
    uint64_t key = random_at(random_at(seed, STREAM_SHUFFLE), (uint64_t)(position / count));
    int half_bits = 2;
    while (half_bits < 32 && (uint64_t)(count - 1) >> (2 * half_bits))
        half_bits++;
    // Following the cycle until it is back in range leaves a permutation of the range.
    uint64_t row = (uint64_t)(position % count);
    do
        row = feistel(key, half_bits, row);
    while (row >= (uint64_t)count);
    return (int64_t)row;
}
