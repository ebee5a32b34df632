// Splits one record of a CSV or TSV file into cells.
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "text/data/window.h"

enum { CELLS_MAX = 16384 };

typedef struct {
    char delimiter;
    bool padded; // spaces follow each delimiter, and belong to no cell
} Dialect;

// All zeros is an empty one.
typedef struct {
    Buffer text;           // each cell, with a NUL after it
    VECTOR(size_t) starts; // in `text`
} Cells;

// Replaces the cells with those of the next record, and moves `text` past its line end, or to its fault.
// Line ends within a cell become LF.
bool cells_read(Cells *cells, Stretch *text, Dialect dialect, Error *error);
void cells_free(Cells *cells);

// Empty past the last cell.
const char *cells_at(const Cells *cells, size_t index);
// How many hold more than spaces.
size_t cells_filled(const Cells *cells);
bool cell_is_blank(const char *cell);
