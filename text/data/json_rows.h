// Finds the rows of a JSON file: objects that each begin a line, or one array of objects.
#pragma once

#include "text/data/window.h"

typedef enum {
    JSON_ROWS_START,
    JSON_ROWS_LINES,
    JSON_ROWS_ITEM,
    JSON_ROWS_COMMA,
    JSON_ROWS_END
} JsonRowsState;

// Moves `text` past the next row, of which it checks only the brackets, or past punctuation, for which `row`
// is left empty. It ends only where the text does. After a failure `row` begins where the fault is to be
// blamed.
bool json_rows_next(JsonRowsState *state, Stretch *text, Stretch *row, Error *error);
// Whether the file may end here.
bool json_rows_finish(JsonRowsState state, Error *error);

// Line ends and indentation do not change it.
uint64_t json_row_hash(Stretch row, uint64_t seed);
