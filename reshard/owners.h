// Who holds what of one tensor. Two boxes of a layout are either the same or apart.
#pragma once

#include "base/integers.h"
#include "base/memory.h"
#include "reshard/layout.h"

typedef struct {
    Box box;
    int32_t host, device;
} Owner;

// The devices that hold one box, sorted by host and then by device.
typedef struct {
    const Owner *items;
    int32_t count;
} Owners;

typedef struct {
    Owner *all;
    VECTOR(Owners) boxes; // none is empty
} Ownership;

Ownership ownership_create(Placed placed, Topology topology, const Param *param);
void ownership_free(Ownership *ownership);

// Drops the owners up to and including those on `host`, and returns the latter.
Owners owners_take_host(Owners *owners, int32_t host);
bool owners_include(Owners owners, int32_t device);

// May be empty.
static inline Box box_overlap(Box a, Box b) {
    int64_t row = LARGER(a.row, b.row), row_end = SMALLER(a.row + a.rows, b.row + b.rows);
    int64_t col = LARGER(a.col, b.col), col_end = SMALLER(a.col + a.cols, b.col + b.cols);
    return (Box){row, LARGER(row_end - row, 0), col, LARGER(col_end - col, 0)};
}
