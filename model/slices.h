// A micro-batch that is too long for one pass is cut into slices of its rows, at places that follow from its
// length and micro_tokens alone. Each slice's gradient is computed apart, so who computes it changes no bit.
//
// Under context parallelism the members of a team take neighbouring slices side by side, a wave at a time.
// The last wave is full, since it is the dearest and the only one that goes forward just once.
//
//     member   0  1  2
//     wave 0   -  0  1      five slices in a team of three
//     wave 1   2  3  4
#pragma once

#include "base/integers.h"
#include "comm/group.h"

typedef struct {
    int32_t micro_tokens; // the most rows of a slice,
    int32_t slots;        // and of a micro-batch
    int32_t cp;           // the members of a team that trains

    // Of the micro-batch in hand.
    int32_t rows;
    Group *team;   // NULL where this replica has all of it
    int32_t waves; // at least those that it needs; the first may have no slice

    // Of the pass in hand.
    int32_t wave;
    bool is_repeat; // the wave has gone forward before
} Slices;

static inline int32_t slice_count(int64_t rows, int32_t micro_tokens) {
    return (int32_t)CEIL_DIV(rows, micro_tokens);
}

static inline int32_t wave_count(int64_t rows, int32_t micro_tokens, int32_t members) {
    return CEIL_DIV(slice_count(rows, micro_tokens), members);
}

// Whether the micro-batch in hand has more than one slice. `slices` may be NULL.
static inline bool slices_are_several(const Slices *slices) {
    return slices && slices->rows > slices->micro_tokens;
}

static inline int32_t slices_members(const Slices *slices) {
    return slices->team ? slices->team->size : 1;
}

static inline int32_t slices_member(const Slices *slices) {
    return slices->team ? slices->team->member : 0;
}

// A member's slice in the wave in hand. Below 0 it has none.
static inline int32_t slice_of_member(const Slices *slices, int32_t member) {
    return slice_count(slices->rows, slices->micro_tokens) -
           (slices->waves - slices->wave) * slices_members(slices) + member;
}

static inline Span slice_rows(const Slices *slices, int32_t slice) {
    int64_t count = slice_count(slices->rows, slices->micro_tokens);
    int32_t first = (int32_t)part_start(slices->rows, count, slice);
    return (Span){first, (int32_t)part_start(slices->rows, count, slice + 1) - first};
}
