// Reads a file of JSON lines that a job may be writing, or that a crash has cut. Only whole lines count, and
// one that is not JSON is passed over. A missing file reads as an empty one.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    FILE *file;     // or NULL
    int64_t offset; // of the next line
    char *line;     // the last one that was read, with its line end
    size_t size, capacity;
    int64_t damaged; // lines that were passed over
} LogReader;

LogReader log_reader_open(const char *path);
void log_reader_close(LogReader *reader);

int64_t log_reader_size(const LogReader *reader);
// Goes to the first line that begins at `offset` or later.
void log_reader_seek(LogReader *reader, int64_t offset);

// The next line's array or object, which the caller releases. NULL at the end, which a later call may find
// to have moved.
json_t *log_reader_next(LogReader *reader);

// These are for logs of objects in the order of their `step`.
static inline int64_t row_step(const json_t *row) {
    return json_integer_value(json_object_get(row, "step"));
}
// Like log_reader_next, but an object with no step counts as damaged too.
json_t *log_reader_next_row(LogReader *reader);
// Goes to the first row of this step or a later one.
void log_reader_seek_step(LogReader *reader, int64_t step);
// NULL if there is none.
json_t *log_reader_last_row(LogReader *reader);
