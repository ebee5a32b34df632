#include "orchestrator/store/log_reader.h"

#include "base/integers.h"

#include <stdlib.h>
#include <sys/stat.h>

LogReader log_reader_open(const char *path) {
    return (LogReader){fopen(path, "re")};
}

void log_reader_close(LogReader *reader) {
    if (reader->file)
        fclose(reader->file);
    free(reader->line);
    *reader = (LogReader){0};
}

int64_t log_reader_size(const LogReader *reader) {
    struct stat status;
    return reader->file && fstat(fileno(reader->file), &status) == 0 ? status.st_size : 0;
}

static void go_to(LogReader *reader, int64_t offset) {
    reader->offset = offset;
    if (reader->file)
        fseeko(reader->file, offset, SEEK_SET);
}

static bool read_line(LogReader *reader) {
    ssize_t size = reader->file ? getline(&reader->line, &reader->capacity, reader->file) : 0;
    if (size <= 0 || reader->line[size - 1] != '\n') {
        go_to(reader, reader->offset);
        return false;
    }
    reader->size = (size_t)size;
    reader->offset += size;
    return true;
}

void log_reader_seek(LogReader *reader, int64_t offset) {
    int64_t size = log_reader_size(reader);
    go_to(reader, LARGER(SMALLER(offset, size) - 1, 0));
    if (offset > 0)
        read_line(reader);
}

json_t *log_reader_next(LogReader *reader) {
    for (; read_line(reader); reader->damaged++) {
        json_t *value = json_loadb(reader->line, reader->size, JSON_ALLOW_NUL, NULL);
        if (value)
            return value;
    }
    return NULL;
}

json_t *log_reader_next_row(LogReader *reader) {
    for (json_t *row; (row = log_reader_next(reader)); json_decref(row), reader->damaged++)
        if (json_is_integer(json_object_get(row, "step")) && row_step(row) >= 0 && row_step(row) <= INT32_MAX)
            return row;
    return NULL;
}

void log_reader_seek_step(LogReader *reader, int64_t step) {
    int64_t low = 0, high = log_reader_size(reader);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        log_reader_seek(reader, middle);
        json_t *row = log_reader_next_row(reader);
        if (row && row_step(row) < step)
            low = reader->offset;
        else
            high = middle;
        json_decref(row);
    }
    log_reader_seek(reader, low);
}

json_t *log_reader_last_row(LogReader *reader) {
    int64_t start = log_reader_size(reader);
    json_t *last = NULL;
    for (int64_t reach = 1 << 12; !last && start > 0; reach *= 2) {
        start = LARGER(start - reach, 0);
        log_reader_seek(reader, start);
        for (json_t *row; (row = log_reader_next_row(reader)); last = row)
            json_decref(last);
    }
    return last;
}
