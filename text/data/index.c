#include "text/data/index.h"

#include "base/json_limit.h"
#include "text/data/encoding.h"
#include "text/data/json_rows.h"
#include "text/data/table_rows.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

// What is found this near the end of a window may be due to the cut, and not to the file.
enum { MARGIN = 16 };

typedef struct {
    RowIndex *index;
    Window window;
    int64_t offset, line; // how far the pass has come
    JsonRowsState state;
    Cells cells;
    Error *error;
} Pass;

uint64_t index_check(Stretch row) {
    return XXH3_64bits(row.at, stretch_size(row));
}

static void advance(Pass *pass, const char *from, const char *to) {
    pass->offset += to - from;
    pass->line += stretch_line_ends((Stretch){from, to});
}

static bool has_extension(const char *label, const char *extension) {
    const char *dot = strrchr(label, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

static bool is_table(Stretch start, const char *label) {
    if (has_extension(label, "json") || has_extension(label, "jsonl") || has_extension(label, "ndjson"))
        return false;
    do
        stretch_skip_space(&start);
    while (stretch_skip(&start, BYTE_ORDER_MARK));
    // A table's title may begin with a bracket too.
    stretch_skip(&start, "[");
    stretch_skip_space(&start);
    return !stretch_skip(&start, "{");
}

static bool read_start(Pass *pass, const char *label, const char *const *keys) {
    Stretch text;
    if (!window_at(&pass->window, 0, INDEX_WINDOW_BYTES, &text, pass->error) ||
        !encoding_check_text(text.at, stretch_size(text), pass->error))
        return false;
    pass->index->is_table = is_table(text, label);
    if (!pass->index->is_table)
        return true;
    const char *start = text.at;
    char usual = has_extension(label, "tsv") || has_extension(label, "tab") ? '\t' : ',';
    bool ok = header_find(&pass->index->header, &text, keys, usual, pass->error);
    advance(pass, start, text.at);
    return ok && (pass->window.is_last || text.at < text.end ||
                  error_set(pass->error, "no header ends within the first %d KiB", INDEX_WINDOW_BYTES >> 10));
}

static bool refuse_long_row(const Pass *pass) {
    return error_set(pass->error, "the row is longer than %d MiB%s", INDEX_MAX_ROW_BYTES >> 20,
                     pass->index->is_table ? ", or a quote is not closed" : "");
}

static bool holds_text(Stretch row, const char *text) {
    return memmem(row.at, stretch_size(row), text, strlen(text)) != NULL;
}

static bool add_row(Pass *pass, Stretch row) {
    RowIndex *index = pass->index;
    if (stretch_size(row) > INDEX_MAX_ROW_BYTES)
        return refuse_long_row(pass);
    if (!index->is_table) {
        if (!json_check_size(row.at, stretch_size(row), "the row", pass->error))
            return false;
        index->may_hold_null = index->may_hold_null || holds_text(row, ":null") || holds_text(row, ": null");
    }
    if (pass->line > INT32_MAX || index->rows.count == INT32_MAX)
        return error_set(pass->error, "a file may have %d rows and lines; split it", INT32_MAX);
    PUSH(&index->rows,
         (RowPlace){pass->offset, (uint32_t)stretch_size(row), (uint32_t)pass->line, index_check(row)});
    index->hash = index->is_table ? table_row_hash(&index->header, &pass->cells, index->hash)
                                  : json_row_hash(row, index->hash);
    return true;
}

// Reads one row or what stands between two, and tries again with a wider window until that fits.
static bool step(Pass *pass, bool *finished) {
    const size_t widest = INDEX_MAX_ROW_BYTES + INDEX_WINDOW_BYTES;
    for (size_t wanted = MARGIN;;) {
        Stretch text, row;
        if (!window_at(&pass->window, pass->offset, wanted, &text, pass->error))
            return false;
        const char *start = text.at;
        JsonRowsState state = pass->state;
        bool ok = pass->index->is_table
                      ? table_rows_next(&pass->index->header, &pass->cells, &text, &row, pass->error)
                      : json_rows_next(&state, &text, &row, pass->error);
        if (!pass->window.is_last && stretch_size(text) < MARGIN) {
            size_t tried = (size_t)(text.end - start);
            if (tried >= widest)
                return advance(pass, start, row.at), refuse_long_row(pass);
            wanted = 2 * tried < widest ? 2 * tried : widest;
            continue;
        }
        pass->state = state;
        advance(pass, start, row.at);
        if (!ok || (row.end > row.at && !add_row(pass, row)))
            return false;
        advance(pass, row.at, text.at);
        *finished = text.at == text.end;
        return true;
    }
}

bool index_build(RowIndex *index, int descriptor, const char *label, const char *const *keys, Error *error) {
    *index = (RowIndex){0};
    Pass pass = {index, {descriptor, INDEX_WINDOW_BYTES}, .line = 1, .error = error};
    bool ok = read_start(&pass, label, keys);
    for (bool finished = false; ok && !finished;)
        ok = step(&pass, &finished);
    ok = (ok && json_rows_finish(pass.state, error)) || error_wrap(error, "%s:%" PRId64, label, pass.line);
    window_free(&pass.window);
    cells_free(&pass.cells);
    return ok && (index->rows.count > 0 || error_set(error, "%s: the file has no rows", label));
}

void index_free(RowIndex *index) {
    header_free(&index->header);
    free(index->rows.items);
    *index = (RowIndex){0};
}
