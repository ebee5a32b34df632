#include "orchestrator/monitor/table.h"

#include "base/json_values.h"
#include "base/memory.h"
#include "orchestrator/monitor/plain_text.h"

#include <stdlib.h>
#include <string.h>

static void write_line(Buffer *line, FILE *out) {
    buffer_append_text(line, "\n");
    fwrite(line->data, 1, line->size, out);
    buffer_free(line);
}

static json_t *next_before(LogReader *log, int64_t end) {
    return log->offset < end ? log_reader_next_row(log) : NULL;
}

void table_write_jsonl(LogReader *log, FILE *out) {
    int64_t end = log_reader_size(log);
    for (json_t *row; (row = next_before(log, end)); json_decref(row)) {
        Buffer line = {0};
        // Within JSON a carriage return can only be white space.
        for (char *at = log->line; (at = memchr(at, '\r', (size_t)(log->line + log->size - at)));)
            *at = ' ';
        plain_text_for_terminal(&line, log->line, log->size - 1);
        write_line(&line, out);
    }
}

static void append_cell(Buffer *line, const json_t *value) {
    if (json_is_string(value)) {
        plain_text_for_csv(line, json_string_value(value), json_string_length(value));
    } else if (value && !json_is_null(value)) {
        char *text = json_dumps(value, JSON_LINE_FLAGS | JSON_ENCODE_ANY);
        REQUIRE(text);
        if (json_is_number(value))
            buffer_append_text(line, text);
        else
            plain_text_for_csv(line, text, strlen(text));
        free(text);
    }
}

// With no row, it writes the columns' names.
static void write_row(json_t *columns, const json_t *row, FILE *out) {
    Buffer line = {0};
    for (void *at = json_object_iter(columns); at; at = json_object_iter_next(columns, at)) {
        const char *name = json_object_iter_key(at);
        buffer_append_text(&line, at == json_object_iter(columns) ? "" : ",");
        if (row)
            append_cell(&line, json_object_get(row, name));
        else
            plain_text_for_csv(&line, name, strlen(name));
    }
    write_line(&line, out);
}

void table_write_csv(LogReader *log, FILE *out) {
    json_t *columns = json_pack("{s:n}", "step");
    int64_t end = log_reader_size(log);
    for (json_t *row; (row = next_before(log, end)); json_decref(row))
        json_object_update_missing(columns, row);
    write_row(columns, NULL, out);
    end = log->offset; // a later row may have a key that has no column
    log_reader_seek(log, 0);
    log->damaged = 0;
    for (json_t *row; (row = next_before(log, end)); json_decref(row))
        write_row(columns, row, out);
    json_decref(columns);
}
