#include "text/dataset.h"

#include "base/json_limit.h"
#include "text/data/arrow.h"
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
    RowKeys keys; // the columns that a job reads
    bool is_parquet;
    json_t *types; // Arrow's: of all of a Parquet file's columns, or of a JSON file's messages and tools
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

static void choose_keys(Dataset *dataset, const char *const *given) {
    static const char *const usual[] = {"prompt", "answer", "completion", "tools", ROW_SOURCE_KEY};
    for (; given && *given; given++)
        row_keys_add(&dataset->keys, *given);
    for (size_t i = 0; i < LENGTH(usual); i++)
        row_keys_add(&dataset->keys, usual[i]);
}

// Messages and tools lose their padding, which a chat template would write out. Other columns keep it, since
// rewards that were written for `datasets` look up keys that only other rows have.
static json_t *template_input(const json_t *row, const char *key) {
    json_t *list = row_field(row, key, NULL), *first = json_array_get(list, 0);
    return json_object_get(first, "role") || (first && strcmp(key, "tools") == 0) ? list : NULL;
}

static void widen_types(json_t *types, const json_t *row, const RowKeys *keys) {
    for (size_t i = 0; i < keys->count; i++) {
        json_t *list = template_input(row, keys->items[i]);
        if (!list)
            continue;
        json_t *type = json_incref(json_object_get(types, keys->items[i]));
        arrow_widen(&type, list);
        json_object_set_new_nocheck(types, keys->items[i], type);
    }
}

// Reads the rows once more where that is needed: to check a Parquet file's JSON text, or to find out whether
// a JSON file's nulls are padding.
static bool read_types(Dataset *dataset, Error *error) {
    bool is_parquet = dataset->is_parquet;
    if (is_parquet ? !arrow_holds_json(dataset->types) : !dataset->index.may_hold_null)
        return true;
    RowReader reader = dataset_reader(dataset, is_parquet ? NULL : (const char *const *)dataset->keys.items);
    json_t *found = json_object();
    bool ok = true;
    for (int64_t i = 0; ok && i < dataset_count(dataset); i++) {
        json_t *row = row_reader_at(&reader, i, error);
        ok = row != NULL;
        if (ok && !is_parquet)
            widen_types(found, row, &dataset->keys);
        json_decref(row);
    }
    if (!is_parquet)
        dataset->types = json_incref(found);
    json_decref(found);
    row_reader_free(&reader);
    return ok;
}

Dataset *dataset_open_with(const char *path, DatasetHints hints, Error *error) {
    Dataset *dataset = NEW(Dataset, 1);
    dataset->label = string_clone(hints.label ? hints.label : path);
    dataset->is_parquet = hints.arrow_types != NULL;
    dataset->types = json_incref(hints.arrow_types);
    choose_keys(dataset, hints.keys);
    if (open_file(dataset, path, error) &&
        index_build(&dataset->index, fileno(dataset->file), dataset->label,
                    (const char *const *)dataset->keys.items, error) &&
        read_types(dataset, error))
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
    row_keys_free(&dataset->keys);
    json_decref(dataset->types);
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

// Tools are often kept as JSON text. As one text they are parsed with the prompt, and as a list of texts
// here.
static bool read_tool_texts(json_t *row, size_t *values, Error *error) {
    json_t *tools = json_object_get(row, "tools");
    if (json_is_string(tools))
        return json_check_size(json_string_value(tools), json_string_length(tools), "\"tools\"", error);
    if (!json_is_string(json_array_get(tools, 0)) || json_string_value(json_array_get(tools, 0))[0] != '{')
        return true;
    json_t *type = json_pack("{s:[s]}", "tools", ARROW_JSON);
    bool ok = arrow_decode(row, type, values, error);
    json_decref(type);
    return ok;
}

// Padding goes first, since nulls within JSON text are data.
static bool restore_row(const Dataset *dataset, json_t *row, Error *error) {
    for (size_t i = 0; dataset->types && i < dataset->keys.count; i++) {
        const char *key = dataset->keys.items[i];
        arrow_remove_padding(template_input(row, key), row_field(dataset->types, key, NULL),
                             dataset->is_parquet);
    }
    size_t values = 0;
    return (!dataset->is_parquet || arrow_decode(row, dataset->types, &values, error)) &&
           read_tool_texts(row, &values, error);
}

json_t *row_reader_at(RowReader *reader, int64_t index, Error *error) {
    const RowPlace *place = place_of(reader->dataset, index);
    json_t *row = NULL;
    if (read_row(reader, place, &row, error) && restore_row(reader->dataset, row, error))
        return row;
    error_prepend(error, "%s:%" PRIu32, reader->dataset->label, place->line);
    json_decref(row);
    return NULL;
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
