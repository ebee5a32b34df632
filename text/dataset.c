#include "text/dataset.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

typedef struct {
    int64_t offset, line;
    size_t size;
    uint64_t hash;
} RowPlace;

struct Dataset {
    char *path;
    FILE *file;
    VECTOR(RowPlace) rows;
    uint64_t hash;
};

static bool starts_with(const char *text, size_t size, const char *start) {
    return size >= strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

// Names the formats that are commonly mistaken for JSONL, from a file's first line.
static bool check_format(const char *text, size_t size, Error *error) {
    if (starts_with(text, size, "\xff\xfe") || starts_with(text, size, "\xfe\xff") ||
        (size >= 2 && (text[0] == '\0') != (text[1] == '\0')))
        return error_set(error, "the file is UTF-16 or UTF-32; save it as UTF-8");
    if (starts_with(text, size, "PAR1"))
        return error_set(error, "the file is Parquet; convert it to JSONL");
    if (starts_with(text, size, "\x1f\x8b"))
        return error_set(error, "the file is compressed with gzip; unpack it");
    if (starts_with(text, size, "["))
        return error_set(error, "the file is a JSON array; write one object on each line (jq -c '.[]')");
    return true;
}

static json_t *parse_row(const char *text, size_t size, Error *error) {
    if (size > DATASET_MAX_ROW_BYTES) {
        error_format(error, "the row is longer than %d MiB", DATASET_MAX_ROW_BYTES >> 20);
        return NULL;
    }
    json_error_t cause;
    json_t *row = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &cause);
    if (json_is_object(row))
        return row;
    if (row)
        error_format(error, "the row is not a JSON object");
    else
        error_format(error, "broken JSON at column %d: %s", cause.column, cause.text);
    json_decref(row);
    return NULL;
}

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

// `place` is that of the whole line, which is at `text`.
static bool index_line(Dataset *dataset, const char *text, RowPlace place, Error *error) {
    // Files that were joined with cat have a byte-order mark on later lines too.
    size_t start = starts_with(text, place.size, "\xef\xbb\xbf") ? 3 : 0, end = place.size;
    while (start < end && is_blank(text[start]))
        start++;
    while (start < end && is_blank(text[end - 1]))
        end--;
    if (start == end)
        return true;
    place.offset += (int64_t)start;
    place.size = end - start;
    if (dataset->rows.count == 0 && !check_format(text + start, place.size, error))
        return false;
    json_t *row = parse_row(text + start, place.size, error);
    if (!row)
        return false;
    json_decref(row);
    place.hash = XXH3_64bits(text + start, place.size);
    dataset->hash = XXH3_64bits_withSeed(text + start, place.size, dataset->hash);
    PUSH(&dataset->rows, place);
    return true;
}

static bool index_lines(Dataset *dataset, Error *error) {
    char *text = NULL;
    size_t capacity = 0;
    RowPlace place = {0};
    bool ok = true;
    for (ssize_t size; ok && (size = getline(&text, &capacity, dataset->file)) > 0; place.offset += size) {
        place.line++;
        place.size = (size_t)size;
        ok = index_line(dataset, text, place, error);
    }
    if (!ok)
        error_prepend(error, "%s:%" PRId64, dataset->path, place.line);
    else if (!feof(dataset->file))
        ok = error_set(error, "%s: %s", dataset->path, strerror(errno));
    else if (dataset->rows.count == 0)
        ok = error_set(error, "%s: the file has no rows", dataset->path);
    free(text);
    return ok;
}

static bool open_file(Dataset *dataset, Error *error) {
    struct stat status;
    if (stat(dataset->path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "%s: not a regular file", dataset->path);
    dataset->file = fopen(dataset->path, "rbe");
    return dataset->file || error_set(error, "%s: %s", dataset->path, strerror(errno));
}

Dataset *dataset_open(const char *path, Error *error) {
    Dataset *dataset = NEW(Dataset, 1);
    dataset->path = string_clone(path);
    if (open_file(dataset, error) && index_lines(dataset, error))
        return dataset;
    dataset_close(dataset);
    return NULL;
}

void dataset_close(Dataset *dataset) {
    if (!dataset)
        return;
    if (dataset->file)
        fclose(dataset->file);
    free(dataset->rows.items);
    free(dataset->path);
    free(dataset);
}

int64_t dataset_count(const Dataset *dataset) {
    return (int64_t)dataset->rows.count;
}

static const RowPlace *place_of(const Dataset *dataset, int64_t index) {
    REQUIRE(index >= 0 && index < dataset_count(dataset));
    return &dataset->rows.items[index];
}

json_t *dataset_row(const Dataset *dataset, int64_t index, Error *error) {
    const RowPlace *place = place_of(dataset, index);
    char *text = NEW(char, place->size);
    json_t *row = NULL;
    ssize_t size = pread(fileno(dataset->file), text, place->size, place->offset);
    if (size < 0)
        error_format(error, "%s", strerror(errno));
    else if (XXH3_64bits(text, (size_t)size) != place->hash)
        error_format(error, "the file has changed since it was opened");
    else
        row = parse_row(text, place->size, error);
    if (!row)
        error_prepend(error, "%s:%" PRId64, dataset->path, place->line);
    free(text);
    return row;
}

const char *dataset_path(const Dataset *dataset) {
    return dataset->path;
}

int64_t dataset_line(const Dataset *dataset, int64_t index) {
    return place_of(dataset, index)->line;
}

uint64_t dataset_hash(const Dataset *dataset) {
    return dataset->hash;
}
