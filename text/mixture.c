#include "text/mixture.h"

// Of the first `positions`, at a share of `share` / 2^63, to the nearest.
static int64_t taken(uint64_t share, int64_t positions) {
    return (int64_t)(((__uint128_t)share * (uint64_t)positions + (UINT64_C(1) << 62)) >> 63);
}

// Each set takes its share of the positions that the sets before it have left.
MixturePlace mixture_at(const double *weights, int32_t count, int64_t position) {
    for (int32_t set = 0; set < count - 1; set++) {
        double remaining = 0;
        for (int32_t i = set; i < count; i++)
            remaining += weights[i];
        uint64_t share = (uint64_t)(weights[set] / remaining * 0x1p63);
        int64_t before = taken(share, position);
        if (taken(share, position + 1) > before)
            return (MixturePlace){set, before};
        position -= before;
    }
    return (MixturePlace){count - 1, position};
}
