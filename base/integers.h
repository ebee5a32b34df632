// Small arithmetic on counts.
#pragma once

#include <stdint.h>

#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

// Where part `index` begins when `total` things are cut into `parts` even parts.
static inline int64_t part_start(int64_t total, int64_t parts, int64_t index) {
    return total * index / parts;
}
