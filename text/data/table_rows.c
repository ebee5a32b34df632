#include "text/data/table_rows.h"

#include "base/json_limit.h"
#include "text/data/encoding.h"
#include "text/data/python_json.h"

#include <string.h>
#include <xxhash.h>

// Whether the cell begins as a list of messages does, with keys in the given quotes.
static bool begins_messages(const char *cell, const char *quote) {
    if (cell[0] != '[')
        return false;
    Stretch text = {cell + 1, cell + strlen(cell)};
    stretch_skip_space(&text);
    bool opens = stretch_skip(&text, "{");
    stretch_skip_space(&text);
    return opens && stretch_skip(&text, quote) &&
           (stretch_skip(&text, "role") || stretch_skip(&text, "content")) && stretch_skip(&text, quote);
}

// NULL if the cell is anything else.
static json_t *read_messages(const char *cell) {
    return begins_messages(cell, "\"") ? python_json_load((Stretch){cell, cell + strlen(cell)}, &(Error){0})
                                       : NULL;
}

static bool check_cells(const Header *header, const Cells *cells, Error *error) {
    size_t count = cells->starts.count, columns = header->names.count;
    while (count > columns && cell_is_blank(cells_at(cells, count - 1)))
        count--;
    if (count != columns)
        return error_set(error, "the row has %zu cell%s, and the header %zu; %s", count,
                         count == 1 ? "" : "s", columns,
                         count > columns ? "quote each cell that holds the delimiter"
                                         : "fill the row, or remove it if it is a note");
    size_t values = 0;
    for (size_t i = 0; i < count; i++) {
        const char *cell = cells_at(cells, i);
        if (begins_messages(cell, "'"))
            return error_set(error, "\"%s\" holds messages as Python prints them; write them with json.dumps",
                             header->names.items[i]);
        values += begins_messages(cell, "\"") ? json_count_values(cell, strlen(cell)) : 0;
    }
    return json_check_count(values, "the row", error);
}

static bool repeats_header(const Header *header, const Cells *cells) {
    const Buffer *written = &header->written.text;
    return header->names.count > 1 && cells->text.size == written->size &&
           memcmp(cells->text.data, written->data, written->size) == 0;
}

bool table_rows_next(const Header *header, Cells *cells, Stretch *text, Stretch *row, Error *error) {
    stretch_skip(text, BYTE_ORDER_MARK); // of a file that was joined on with cat
    *row = (Stretch){text->at, text->at};
    if (!cells_read(cells, text, header->dialect, error))
        return false;
    if (cells_filled(cells) == 0 || repeats_header(header, cells))
        return true;
    row->end = text->at;
    return check_cells(header, cells, error);
}

uint64_t table_row_hash(const Header *header, const Cells *cells, uint64_t seed) {
    for (size_t i = 0; i < header->names.count; i++) {
        const char *name = header->names.items[i], *cell = cells_at(cells, i);
        if (*name)
            seed = XXH3_64bits_withSeed(cell, strlen(cell), XXH3_64bits_withSeed(name, strlen(name), seed));
    }
    return seed;
}

json_t *table_row(const Header *header, const Cells *cells) {
    json_t *row = json_object();
    for (size_t i = 0; i < header->names.count; i++) {
        const char *name = header->names.items[i], *cell = cells_at(cells, i);
        if (!*name)
            continue;
        json_t *messages = read_messages(cell);
        json_object_set_new_nocheck(row, name, messages ? messages : json_string_nocheck(cell));
    }
    return row;
}
