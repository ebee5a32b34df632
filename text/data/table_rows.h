// The rows of a CSV or TSV file. Every cell is text, except that one may hold a list of messages as JSON.
#pragma once

#include "text/data/header.h"

#include <jansson.h>

// Moves `text` past the next record, which it checks and leaves in `cells`. `row` is left empty for a blank
// record, and for the header where it is repeated.
bool table_rows_next(const Header *header, Cells *cells, Stretch *text, Stretch *row, Error *error);

// Of the names and cells that make up the row, in whatever way they were written.
uint64_t table_row_hash(const Header *header, const Cells *cells, uint64_t seed);

json_t *table_row(const Header *header, const Cells *cells);
