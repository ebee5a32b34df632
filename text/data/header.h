// Finds a table's header, below any title, and with it the table's dialect.
#pragma once

#include "text/data/cells.h"

enum { HEADER_MAX_LINES = 64 };

typedef struct {
    Dialect dialect;
    VECTOR(char *) names; // "" for a column that has none; the last has one
    Cells written;        // the header as it stands
} Header;

// Moves `text`, which is the start of a file, past the header, or to the start of a faulty one. The header
// is the first line that names any of `keys` (NULL ends them), whose spelling its names then take. `usual`
// is the delimiter of a table with one column. Free the header after a failure too.
bool header_find(Header *header, Stretch *text, const char *const *keys, char usual, Error *error);
void header_free(Header *header);
