#include "trainer/gradient_ranges.h"

#include "base/integers.h"
#include "base/memory.h"

// How far a range lies above its tensor's level, in bits.
enum { LEAST_HEADROOM = 4, USUAL_HEADROOM = 8, MOST_HEADROOM = 13 };

Exponents exponents_copy(const void *bytes, size_t size) {
    return (Exponents){memory_clone(bytes, size, 1), (int32_t)(size / sizeof(int16_t))};
}

static int32_t bits_to_count(int64_t count) {
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

int16_t level_of_any_sum(int16_t level, int64_t terms) {
    return (int16_t)(level == NO_LEVEL ? NO_LEVEL : level + bits_to_count(terms) + 1);
}

static int16_t valid_range(int64_t range) {
    return (int16_t)LARGER(SMALLER(range, MOST_RANGE), LEAST_RANGE);
}

// A range with more than the usual headroom falls by one bit. Each stays `least` to `most` above its level.
static Exponents move_ranges(Exponents ranges, Exponents levels, int32_t least, int32_t most) {
    Exponents moved = {NEW(int16_t, levels.count), levels.count};
    for (int32_t i = 0; i < levels.count; i++) {
        int32_t range = range_at(ranges, i), level = levels.items[i];
        if (level != NO_LEVEL)
            range = LARGER(SMALLER(range - (range > level + USUAL_HEADROOM), level + most), level + least);
        moved.items[i] = valid_range(range);
    }
    return moved;
}

Exponents ranges_from_probe(Exponents bounds, int64_t micro_batches) {
    int32_t headroom = bits_to_count(micro_batches) + LEAST_HEADROOM - 1; // a bound has one bit to spare
    return move_ranges((Exponents){0}, bounds, headroom, headroom);
}

Exponents ranges_for_repeat(Exponents ranges, Exponents bounds) {
    return move_ranges(ranges, bounds, 0, 0);
}

// A range that is too wide costs a few of many bits, and one that is too narrow costs the update. So it
// rises at once, and falls slowly and only when it is far too wide.
Exponents ranges_follow(Exponents ranges, Exponents levels) {
    return move_ranges(ranges, levels, LEAST_HEADROOM, MOST_HEADROOM);
}

json_t *ranges_to_json(Exponents ranges) {
    json_t *json = json_array();
    for (int32_t i = 0; i < ranges.count; i++)
        json_array_append_new(json, json_integer(ranges.items[i]));
    return json;
}

Exponents ranges_from_json(const json_t *json) {
    Exponents ranges = {NEW(int16_t, json_array_size(json)), (int32_t)json_array_size(json)};
    for (int32_t i = 0; i < ranges.count; i++)
        ranges.items[i] = valid_range(json_integer_value(json_array_get(json, (size_t)i)));
    return ranges;
}
