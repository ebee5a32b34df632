#include "text/data/cells.h"

#include "text/tokenizer/unicode.h"

#include <string.h>

static bool ends_cell(Stretch text, char delimiter) {
    return text.at == text.end || *text.at == delimiter || *text.at == '\n' || *text.at == '\r';
}

static void skip_spaces(Stretch *text) {
    while (text->at < text->end && *text->at == ' ')
        text->at++;
}

static void read_plain(Stretch *text, char delimiter, Buffer *out) {
    Stretch rest = *text;
    while (!ends_cell(rest, delimiter))
        rest.at++;
    buffer_append(out, text->at, (size_t)(rest.at - text->at));
    *text = rest;
}

static void append_lines(Buffer *out, Stretch text) {
    for (const char *end; (end = memchr(text.at, '\r', stretch_size(text)));) {
        buffer_append(out, text.at, (size_t)(end - text.at));
        buffer_append_text(out, "\n");
        text.at = end + 1;
        stretch_skip(&text, "\n");
    }
    buffer_append(out, text.at, stretch_size(text));
}

// From after the opening quote to after the closing one.
static bool read_quoted(Stretch *text, Buffer *out) {
    for (const char *quote; (quote = memchr(text->at, '"', stretch_size(*text)));) {
        append_lines(out, (Stretch){text->at, quote});
        text->at = quote + 1;
        if (!stretch_skip(text, "\""))
            return true;
        buffer_append_text(out, "\"");
    }
    text->at = text->end;
    return false;
}

static bool read_cell(Stretch *text, char delimiter, Buffer *out, Error *error) {
    const char *start = text->at;
    size_t size = out->size;
    if (stretch_skip(text, "\"")) {
        if (!read_quoted(text, out))
            return error_set(error, "a quote opens a cell, and none closes it");
        skip_spaces(text);
        if (ends_cell(*text, delimiter))
            return true;
        if (delimiter != '\t' || stretch_line_ends((Stretch){start, text->at}) > 0)
            return error_set(error, "text follows a cell's closing quote; double each quote within a cell");
        // Many TSV files quote nothing, so this was a cell that begins with a quotation.
        text->at = start;
        buffer_truncate(out, size);
    }
    read_plain(text, delimiter, out);
    return true;
}

static bool check_bytes(Stretch record, Error *error) {
    size_t size = stretch_size(record);
    if (memchr(record.at, '\0', size))
        return error_set(error, "the row holds a NUL character");
    uint8_t all = 0;
    for (size_t i = 0; i < size; i++)
        all |= (uint8_t)record.at[i];
    return all < 0x80 || utf8_valid_size(record.at, size) == size ||
           error_set(error, "the text is not UTF-8; save the file as UTF-8 (in Excel, \"CSV UTF-8\")");
}

bool cells_read(Cells *cells, Stretch *text, Dialect dialect, Error *error) {
    const char *start = text->at, delimiter[] = {dialect.delimiter, '\0'};
    buffer_truncate(&cells->text, 0);
    cells->starts.count = 0;
    do {
        if (cells->starts.count == CELLS_MAX)
            return error_set(error, "the row has more than %d cells", CELLS_MAX);
        if (dialect.padded)
            skip_spaces(text);
        PUSH(&cells->starts, cells->text.size);
        if (!read_cell(text, dialect.delimiter, &cells->text, error))
            return false;
        buffer_append(&cells->text, "", 1);
    } while (stretch_skip(text, delimiter));
    stretch_skip(text, "\r");
    stretch_skip(text, "\n");
    return check_bytes((Stretch){start, text->at}, error);
}

void cells_free(Cells *cells) {
    buffer_free(&cells->text);
    free(cells->starts.items);
    *cells = (Cells){0};
}

const char *cells_at(const Cells *cells, size_t index) {
    return index < cells->starts.count ? cells->text.data + cells->starts.items[index] : "";
}

bool cell_is_blank(const char *cell) {
    return !cell[strspn(cell, " \t\n\x1a")]; // Ctrl-Z ends the files of some old programs
}

size_t cells_filled(const Cells *cells) {
    size_t count = 0;
    for (size_t i = 0; i < cells->starts.count; i++)
        count += !cell_is_blank(cells_at(cells, i));
    return count;
}
