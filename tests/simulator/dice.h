// A stream of seeded choices.
#pragma once

#include "base/random.h"

#include <stdbool.h>

typedef struct {
    uint64_t key, rolls;
} Dice;

static inline uint64_t dice_bits(Dice *dice) {
    return random_at(dice->key, dice->rolls++);
}

// Both ends are possible.
static inline int32_t dice_between(Dice *dice, int32_t least, int32_t most) {
    return least + (int32_t)random_below(dice_bits(dice), (uint64_t)most - (uint64_t)least + 1);
}

static inline bool dice_chance(Dice *dice, double probability) {
    return random_unit(dice_bits(dice)) < probability;
}

// Mostly near `typical`, and now and then twenty times as long.
static inline double dice_seconds(Dice *dice, double typical) {
    double spread = 0.5 + random_unit(dice_bits(dice));
    return typical * spread * (dice_chance(dice, 0.02) ? 20 : 1);
}

static inline Dice dice_split(Dice *dice) {
    return (Dice){dice_bits(dice)};
}
