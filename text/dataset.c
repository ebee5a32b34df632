#include "text/dataset.h"

#include "base/files.h"
#include "base/json_limit.h"
#include "text/data/arrow.h"
#include "text/data/encoding.h"
#include "text/data/index.h"
#include "text/data/python_json.h"
#include "text/data/table_rows.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct Dataset {
    char *label;
    FILE *file; // UTF-8
    RowIndex index;
    RowKeys keys; // the columns that a job reads
    bool is_parquet;
    json_t *types; // Arrow's: of all of a Parquet file's columns, or of a JSON file's messages and tools
};

// Rows are read by their offsets, so UTF-16 and UTF-32 become a file of UTF-8 in memory.
static bool convert_file(Dataset *dataset, const char *path, Error *error) {
    Buffer text = {0};
    bool ok = file_read(path, &text, error) && encoding_convert(&text, dataset->label, error);
    fclose(dataset->file);
    dataset->file = fdopen(memfd_create("rows", MFD_CLOEXEC), "w+b");
    if (ok && (!dataset->file || fwrite(text.data, 1, text.size, dataset->file) != text.size ||
               fflush(dataset->file)))
        ok = error_set(error, "%s: cannot keep it as UTF-8: %s", dataset->label, strerror(errno));
    buffer_free(&text);
    return ok;
}

static bool open_file(Dataset *dataset, const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "%s: not a regular file", path);
    dataset->file = fopen(path, "rbe");
    if (!dataset->file)
        return error_set(error, "%s: %s", path, strerror(errno));
    char start[4];
    return !encoding_of_mark(start, fread(start, 1, sizeof start, dataset->file)) ||
           convert_file(dataset, path, error);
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

// Only all of a JSON file's rows together tell whether its nulls are padding.
static bool infer_types(Dataset *dataset, Error *error) {
    if (dataset->is_parquet || !dataset->index.may_hold_null)
        return true;
    json_t *types = json_object();
    bool ok = true;
    for (int64_t i = 0; ok && i < dataset_count(dataset); i++) {
        json_t *row = dataset_row(dataset, i, error);
        widen_types(types, row, &dataset->keys);
        ok = row != NULL;
        json_decref(row);
    }
    dataset->types = types;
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
        infer_types(dataset, error))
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

static json_t *parse_row(const RowIndex *index, Stretch text, Error *error) {
    if (!index->is_table)
        return python_json_load(text, error);
    Cells cells = {0};
    json_t *row =
        cells_read(&cells, &text, index->header.dialect, error) ? table_row(&index->header, &cells) : NULL;
    cells_free(&cells);
    return row;
}

static json_t *read_row(const Dataset *dataset, const RowPlace *place, Error *error) {
    Window window = {fileno(dataset->file)};
    Stretch text;
    bool ok =
        window_at(&window, place->offset, place->size, &text, error) &&
        (index_check(text) == place->check || error_set(error, "the file has changed since it was opened"));
    json_t *row = ok ? parse_row(&dataset->index, text, error) : NULL;
    window_free(&window);
    return row;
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

json_t *dataset_row(const Dataset *dataset, int64_t index, Error *error) {
    json_t *row = read_row(dataset, place_of(dataset, index), error);
    if (row && restore_row(dataset, row, error))
        return row;
    dataset_blame(dataset, index, error);
    json_decref(row);
    return NULL;
}

bool dataset_blame(const Dataset *dataset, int64_t index, Error *error) {
    return error_wrap(error, "%s:%" PRId64, dataset->label, dataset_line(dataset, index));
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
