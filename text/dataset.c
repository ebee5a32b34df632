#include "text/dataset.h"

#include "text/data/encoding.h"
#include "text/data/index.h"
#include "text/data/json_parse.h"
#include "text/data/table_rows.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct Dataset {
    char *label;
    FILE *file; // UTF-8
    RowIndex index;
};

// A file with no name, which goes when it is closed.
static FILE *open_scratch(void) {
    const char *folder = getenv("TMPDIR");
    char *path = string_format("%s/baton-rows-XXXXXX", folder && *folder ? folder : "/tmp");
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    free(path);
    return descriptor < 0 ? NULL : fdopen(descriptor, "w+b");
}

static bool ensure_utf8(Dataset *dataset, Error *error) {
    char start[4];
    ssize_t size = pread(fileno(dataset->file), start, sizeof start, 0);
    const char *encoding = size > 0 ? encoding_detect(start, (size_t)size) : NULL;
    if (!encoding)
        return true;
    FILE *copy = open_scratch();
    if (!copy)
        return error_set(error, "%s: cannot make a temporary file for its UTF-8: %s", dataset->label,
                         strerror(errno));
    bool ok = encoding_convert(dataset->file, copy, encoding, dataset->label, error);
    fclose(dataset->file);
    dataset->file = copy;
    return ok;
}

static bool open_file(Dataset *dataset, const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "%s: not a regular file", path);
    dataset->file = fopen(path, "rbe");
    return dataset->file ? ensure_utf8(dataset, error) : error_set(error, "%s: %s", path, strerror(errno));
}

static bool build_index(Dataset *dataset, const char *const *given, Error *error) {
    static const char *const usual[] = {"prompt", "answer", "completion", "tools", ROW_SOURCE_KEY, NULL};
    VECTOR(const char *) keys = {0};
    for (; given && *given; given++)
        PUSH(&keys, *given);
    for (size_t i = 0; i < LENGTH(usual); i++)
        PUSH(&keys, usual[i]);
    bool ok = index_build(&dataset->index, fileno(dataset->file), dataset->label, keys.items, error);
    free(keys.items);
    return ok;
}

Dataset *dataset_open_with(const char *path, DatasetHints hints, Error *error) {
    Dataset *dataset = NEW(Dataset, 1);
    dataset->label = string_clone(hints.label ? hints.label : path);
    if (open_file(dataset, path, error) && build_index(dataset, hints.keys, error))
        return dataset;
    dataset_close(dataset);
    return NULL;
}

Dataset *dataset_open(const char *path, Error *error) {
    return dataset_open_with(path, (DatasetHints){0}, error);
}

void dataset_close(Dataset *dataset) {
    if (!dataset)
        return;
    if (dataset->file)
        fclose(dataset->file);
    index_free(&dataset->index);
    free(dataset->label);
    free(dataset);
}

int64_t dataset_count(const Dataset *dataset) {
    return (int64_t)dataset->index.rows.count;
}

static const RowPlace *place_of(const Dataset *dataset, int64_t index) {
    REQUIRE(index >= 0 && index < dataset_count(dataset));
    return &dataset->index.rows.items[index];
}

RowReader dataset_reader(const Dataset *dataset, const char *const *keys) {
    return (RowReader){dataset, keys, {fileno(dataset->file), .ahead = 64 << 10}};
}

static bool read_row(RowReader *reader, const RowPlace *place, json_t **row, Error *error) {
    const RowIndex *index = &reader->dataset->index;
    Stretch text;
    if (!window_at(&reader->window, place->offset, place->size, &text, error))
        return false;
    if (stretch_size(text) > place->size)
        text.end = text.at + place->size;
    if (index_check(text) != place->check)
        return error_set(error, "the file has changed since it was opened");
    if (!index->is_table)
        return json_parse(&text, reader->keys, row, error);
    if (!cells_read(&reader->cells, &text, index->header.dialect, error))
        return false;
    *row = table_row(&index->header, &reader->cells, reader->keys);
    return true;
}

json_t *row_reader_at(RowReader *reader, int64_t index, Error *error) {
    const RowPlace *place = place_of(reader->dataset, index);
    json_t *row = NULL;
    if (!read_row(reader, place, &row, error))
        error_prepend(error, "%s:%" PRIu32, reader->dataset->label, place->line);
    return row;
}

void row_reader_free(RowReader *reader) {
    window_free(&reader->window);
    cells_free(&reader->cells);
}

json_t *dataset_row(const Dataset *dataset, int64_t index, Error *error) {
    RowReader reader = {dataset, .window = {fileno(dataset->file)}};
    json_t *row = row_reader_at(&reader, index, error);
    row_reader_free(&reader);
    return row;
}

const char *dataset_path(const Dataset *dataset) {
    return dataset->label;
}

int64_t dataset_line(const Dataset *dataset, int64_t index) {
    return place_of(dataset, index)->line;
}

uint64_t dataset_hash(const Dataset *dataset) {
    return dataset->index.hash;
}
