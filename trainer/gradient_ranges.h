// The range of each trained tensor's integer sums: one with range r holds magnitudes below 2^r, in units of
// 2^(r - 31). Ranges follow from the gradients of earlier updates, so they are state of the job, which the
// controller keeps. Changing anything here changes the weights of every job.
//
// A level is the like exponent of what was measured: the least l with all magnitudes below 2^l.
#pragma once

#include <jansson.h>
#include <stdint.h>

enum {
    SUM_BITS = 31,
    LEAST_SUM_BITS = 16, // with fewer below a tensor's level, an update is repeated
    LEAST_RANGE = -95,
    MOST_RANGE = 157,     // between which a unit and its inverse are floats
    NO_LEVEL = INT16_MIN, // of zeros
};

// One for each tensor of a table. Ranges past `count` are 0.
typedef struct {
    int16_t *items;
    int32_t count;
} Exponents;

static inline int32_t range_at(Exponents ranges, int32_t tensor) {
    return tensor < ranges.count ? ranges.items[tensor] : 0;
}

static inline size_t exponents_bytes(Exponents exponents) {
    return (size_t)exponents.count * sizeof *exponents.items;
}

// From those bytes, which need not be aligned. The caller frees the items.
Exponents exponents_copy(const void *bytes, size_t size);

// Of a sum of `terms` values at this level, after each is rounded.
int16_t level_of_any_sum(int16_t level, int64_t terms);

// Each of these returns new ranges, which the caller frees. A tensor with no level keeps its range.
//
// For a run's first update, from the bounds that one of its micro-batches gave.
Exponents ranges_from_probe(Exponents bounds, int64_t micro_batches);
// For an update that is repeated, from the bounds that it gave.
Exponents ranges_for_repeat(Exponents ranges, Exponents bounds);
// For the update after one with these levels.
Exponents ranges_follow(Exponents ranges, Exponents levels);

json_t *ranges_to_json(Exponents ranges);
// None from NULL.
Exponents ranges_from_json(const json_t *json);
