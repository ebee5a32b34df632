#include "text/data/json_rows.h"

#include "base/buffer.h"
#include "text/data/encoding.h"
#include "text/data/json_parse.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static bool is_line_end(char byte) {
    return byte == '\n' || byte == '\r';
}

// Adds where in the row, which begins at `start`, the fault is.
static bool blame(const char *start, const char *fault, Error *error) {
    int64_t column = 1, below = stretch_line_ends((Stretch){start, fault});
    for (const char *at = fault; at > start && !is_line_end(at[-1]); at--)
        column += (at[-1] & 0xc0) != 0x80;
    if (below > 0)
        return error_wrap(error, "broken JSON at column %" PRId64 " of the row's line %" PRId64, column,
                          below + 1);
    return error_wrap(error, "broken JSON at column %" PRId64, column);
}

static bool read_row(Stretch *text, Stretch *row, Error *error) {
    if (!json_parse(text, NULL, NULL, error))
        return blame(row->at, text->at, error);
    row->end = text->at;
    return *row->at == '{' || error_set(error, "the row is not a JSON object");
}

static bool end_line(Stretch *text, const Stretch *row, Error *error) {
    while (text->at < text->end && (*text->at == ' ' || *text->at == '\t'))
        text->at++;
    if (text->at == text->end || is_line_end(*text->at))
        return true;
    if (*text->at == ',')
        error_format(error, "a comma follows the row, but no '[' begins the file");
    else
        json_expected(*text, "the end of the line", error);
    return blame(row->at, text->at, error);
}

static bool next_in_array(JsonRowsState *state, Stretch *text, Stretch *row, Error *error) {
    if (*state == JSON_ROWS_END)
        return error_set(error, "more follows the array of rows");
    if (stretch_skip(text, "]")) {
        *state = JSON_ROWS_END;
        return true;
    }
    if (*state == JSON_ROWS_ITEM) {
        *state = JSON_ROWS_COMMA;
        return read_row(text, row, error);
    }
    *state = JSON_ROWS_ITEM;
    return stretch_skip(text, ",") || json_expected(*text, "',' or ']'", error) ||
           error_wrap(error, "broken JSON");
}

bool json_rows_next(JsonRowsState *state, Stretch *text, Stretch *row, Error *error) {
    // Files that were joined with cat have a byte-order mark on later lines too.
    do
        json_skip_space(text);
    while (stretch_skip(text, BYTE_ORDER_MARK));
    *row = (Stretch){text->at, text->at};
    if (text->at == text->end)
        return true;
    if (*state == JSON_ROWS_START)
        *state = stretch_skip(text, "[") ? JSON_ROWS_ITEM : JSON_ROWS_LINES;
    if (*state == JSON_ROWS_LINES)
        return read_row(text, row, error) && end_line(text, row, error);
    return text->at > row->at || next_in_array(state, text, row, error);
}

bool json_rows_finish(JsonRowsState state, Error *error) {
    return (state != JSON_ROWS_ITEM && state != JSON_ROWS_COMMA) ||
           error_set(error, "broken JSON: the file ends before the array of rows does");
}

uint64_t json_row_hash(Stretch row, uint64_t seed) {
    if (stretch_line_ends(row) == 0)
        return XXH3_64bits_withSeed(row.at, stretch_size(row), seed);
    // No string holds a line end.
    for (; row.at < row.end; json_skip_space(&row)) {
        const char *start = row.at;
        while (row.at < row.end && !is_line_end(*row.at))
            row.at++;
        seed = XXH3_64bits_withSeed(start, (size_t)(row.at - start), seed);
    }
    return seed;
}
