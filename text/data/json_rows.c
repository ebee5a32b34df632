#include "text/data/json_rows.h"

#include "base/json_limit.h"
#include "text/data/encoding.h"
#include "text/data/python_json.h"

#include <string.h>
#include <xxhash.h>

static bool is_line_end(char byte) {
    return byte == '\n' || byte == '\r';
}

// Moves past an object by its brackets alone, which is many times quicker than to parse it. False where it
// is plainly broken, as when the next row begins before this one has ended.
static bool skip_object(Stretch *text) {
    char last = ',';
    for (int64_t depth = 0; text->at < text->end;) {
        char byte = *text->at++;
        if (byte == '"' ? !stretch_skip_string(text) : byte == '{' && !strchr("[,:", last))
            return false;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (depth == 0)
            return true;
        if ((uint8_t)byte > ' ')
            last = byte;
    }
    return false;
}

// Jansson tells what is wrong, and is shown a little beyond the fault.
static bool refuse_row(Stretch *text, const Stretch *row, Error *error) {
    for (int ahead = 0; ahead < 64 && text->at < text->end && !is_line_end(*text->at); ahead++)
        text->at++;
    Stretch whole = {row->at, text->at};
    if (!json_check_size(whole.at, stretch_size(whole), "the row", error))
        return false;
    json_t *value = python_json_load(whole, error);
    if (value)
        error_format(error, "the row is not a JSON object");
    json_decref(value);
    return false;
}

static bool read_row(Stretch *text, Stretch *row, Error *error) {
    if (*text->at == '[')
        return error_set(error, "the row is not a JSON object");
    if (*text->at != '{' || !skip_object(text))
        return text->at < text->end
                   ? refuse_row(text, row, error)
                   : error_set(error, "broken JSON: a quote or a bracket is still open where the file ends");
    row->end = text->at;
    return true;
}

static bool end_line(Stretch *text, const Stretch *row, Error *error) {
    while (text->at < text->end && (*text->at == ' ' || *text->at == '\t'))
        text->at++;
    if (text->at == text->end || is_line_end(*text->at))
        return true;
    return *text->at == ','
               ? error_set(error, "broken JSON: a comma follows the row, but no '[' begins the file")
               : refuse_row(text, row, error);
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
    return stretch_skip(text, ",") || error_set(error, "broken JSON: ',' or ']' expected");
}

bool json_rows_next(JsonRowsState *state, Stretch *text, Stretch *row, Error *error) {
    // Files that were joined with cat have a byte-order mark on later lines too.
    do
        stretch_skip_space(text);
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
    for (; row.at < row.end; stretch_skip_space(&row)) {
        const char *start = row.at;
        while (row.at < row.end && !is_line_end(*row.at))
            row.at++;
        seed = XXH3_64bits_withSeed(start, (size_t)(row.at - start), seed);
    }
    return seed;
}
