// One pass over a UTF-8 file, which notes where each row is. It checks a table's rows, and the size of
// JSON's.
#pragma once

#include "text/data/header.h"

enum { INDEX_MAX_ROW_BYTES = 64 << 20, INDEX_WINDOW_BYTES = 256 << 10 };

typedef struct {
    int64_t offset;
    uint32_t size, line;
    uint64_t check; // of the row's bytes
} RowPlace;

typedef struct {
    bool is_table; // or else JSON
    Header header; // of a table
    VECTOR(RowPlace) rows;
    uint64_t hash;
    bool may_hold_null; // as the value of a key
} RowIndex;

// Errors begin with `label`, whose ending hints at the format. `keys` are for header_find. Free the index
// after a failure too.
bool index_build(RowIndex *index, int descriptor, const char *label, const char *const *keys, Error *error);
void index_free(RowIndex *index);

uint64_t index_check(Stretch row);
