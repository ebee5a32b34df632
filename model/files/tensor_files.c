#include "model/files/tensor_files.h"

#include "base/convert.h"
#include "base/files.h"
#include "base/integers.h"
#include "model/files/safetensors.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

enum { CHUNK_VALUES = 1 << 20 };

// The two things that files hold beyond the table: a tied head, and frequencies that older
// versions of transformers saved.
static const char TIED_HEAD[] = "lm_head.weight";
static const char UNUSED_BUFFERS[] = "*rotary_emb.inv_freq";

// The tied head takes the slot after the table's last.
typedef struct {
    TensorFiles *files;
    const ParamTable *table;
    json_t *slots; // by name
} Matcher;

static int32_t embedding_of(const ParamTable *table) {
    return param_find(table, 0, PARAM_EMBEDDING);
}

static json_t *slots_by_name(const ParamTable *table) {
    json_t *slots = json_object();
    if (embedding_of(table) >= 0) // a head of the table's own replaces this one
        json_object_set_new(slots, TIED_HEAD, json_integer(table->count));
    for (int32_t i = 0; i < table->count; i++)
        json_object_set_new(slots, table->params[i].name, json_integer(i));
    return slots;
}

// The header comes first in a file, so no tensor lies at 0.
static bool is_found(TensorPlace place) {
    return place.offset > 0;
}

static void format_shape(Buffer *out, const int64_t *shape, int32_t rank) {
    for (int32_t axis = 0; axis < rank; axis++)
        buffer_format(out, "%s%" PRId64, axis ? ", " : "", shape[axis]);
}

static bool check_shape(const StoredTensor *tensor, const Param *param, Error *error) {
    Buffer stored = {0}, wanted = {0};
    format_shape(&stored, tensor->shape, tensor->rank);
    format_shape(&wanted, (int64_t[]){param->rows, param->cols}, param->is_vector ? 1 : 2);
    bool ok = strcmp(buffer_text(&stored), buffer_text(&wanted)) == 0 ||
              error_set(error, "tensor %s has the shape [%s], but the model's config gives [%s]",
                        tensor->name, buffer_text(&stored), buffer_text(&wanted));
    buffer_free(&stored);
    buffer_free(&wanted);
    return ok;
}

static bool match_tensor(const Matcher *matcher, const StoredTensor *tensor, int32_t file, Error *error) {
    const ParamTable *table = matcher->table;
    const json_t *found = json_object_get(matcher->slots, tensor->name);
    if (!found)
        return fnmatch(UNUSED_BUFFERS, tensor->name, 0) == 0 ||
               error_set(error, "unexpected tensor %s, for which the model's config has no place",
                         tensor->name);
    int32_t slot = (int32_t)json_integer_value(found);
    TensorPlace *place = &matcher->files->places[slot];
    if (is_found(*place))
        return error_set(error, "tensor %s is also in %s", tensor->name,
                         matcher->files->files[place->file].path);
    *place = (TensorPlace){file, tensor->dtype, tensor->offset};
    return check_shape(tensor, &table->params[slot < table->count ? slot : embedding_of(table)], error);
}

static bool add_file(const Matcher *matcher, const char *folder, const char *name, Error *error) {
    int32_t index = matcher->files->count++;
    DiskFile *file = &matcher->files->files[index];
    char *path = path_join(folder, name);
    StoredTensors tensors = {0};
    // A pipe in the file's place must not make the opening wait.
    bool ok =
        disk_open(file, path, O_RDONLY | O_NONBLOCK, error) && safetensors_read_header(&tensors, file, error);
    for (size_t i = 0; ok && i < tensors.count; i++)
        ok = match_tensor(matcher, &tensors.items[i], index, error) || error_wrap(error, "%s", path);
    safetensors_free(&tensors);
    free(path);
    return ok;
}

// The rows of `box` from `row` on that are read at once.
static Box chunk_at(Box box, int64_t row) {
    return (Box){box.row + row, SMALLER(LARGER(CHUNK_VALUES / box.cols, 1), box.rows - row), box.col,
                 box.cols};
}

// In the stored dtype. A box of whole rows is one run in the file; any other has a run for each row.
static bool read_stored(const TensorFiles *files, TensorPlace place, const Param *param, Box box, char *bytes,
                        Error *error) {
    int64_t width = (int64_t)dtype_size(place.dtype), step = box.cols == param->cols ? box.rows : 1;
    for (int64_t row = 0; row < box.rows; row += step)
        if (!disk_read(&files->files[place.file], bytes + row * box.cols * width,
                       (size_t)(step * box.cols * width),
                       place.offset + ((box.row + row) * param->cols + box.col) * width, error))
            return false;
    return true;
}

static bool read_wide(const TensorFiles *files, TensorPlace place, const Param *param, Box box, float *values,
                      Error *error) {
    char *stored = memory_resize(NULL, (size_t)box_size(box), dtype_size(place.dtype));
    bool ok = read_stored(files, place, param, box, stored, error);
    if (ok)
        dtype_widen(values, stored, place.dtype, (size_t)box_size(box));
    free(stored);
    return ok;
}

static bool settle_tied_head(TensorFiles *files, const ParamTable *table, Error *error) {
    TensorPlace head = files->places[table->count];
    if (!is_found(head))
        return true;
    const Param *param = &table->params[embedding_of(table)];
    TensorPlace *embedding = &files->places[embedding_of(table)];
    if (!is_found(*embedding)) {
        *embedding = head;
        return true;
    }
    Box whole = {0, param->rows, 0, param->cols}, first = chunk_at(whole, 0);
    float *ours = NEW(float, box_size(first)), *theirs = NEW(float, box_size(first));
    bool ok = true;
    for (int64_t row = 0; ok && row < whole.rows; row += first.rows) {
        Box rows = chunk_at(whole, row);
        ok = read_wide(files, *embedding, param, rows, ours, error) &&
             read_wide(files, head, param, rows, theirs, error) &&
             (memcmp(ours, theirs, (size_t)box_size(rows) * sizeof(float)) == 0 ||
              error_set(error,
                        "%s: %s differs from %s, although the config ties them; set "
                        "tie_word_embeddings to false to use both",
                        files->files[head.file].path, TIED_HEAD, param->name));
    }
    free(theirs);
    free(ours);
    return ok;
}

static json_t *file_names(const char *folder, const char *stem, Error *error) {
    char *name = string_format("%s.safetensors", stem), *single = path_join(folder, name);
    char *index = string_format("%s.index.json", single);
    json_t *names = !file_exists(single) && file_exists(index) ? safetensors_read_index(index, error)
                                                               : json_pack("[s]", name);
    free(index);
    free(single);
    free(name);
    return names;
}

bool tensor_files_open(TensorFiles *files, const char *folder, const char *stem, const ParamTable *table,
                       Error *error) {
    *files = (TensorFiles){0};
    json_t *names = file_names(folder, stem, error);
    if (!names)
        return false;
    files->files = NEW(DiskFile, json_array_size(names));
    files->places = NEW(TensorPlace, table->count + 1);
    Matcher matcher = {files, table, slots_by_name(table)};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(names); i++)
        ok = add_file(&matcher, folder, json_string_value(json_array_get(names, i)), error);
    ok = ok && settle_tied_head(files, table, error);
    for (int32_t i = 0; ok && i < table->count; i++)
        ok = is_found(files->places[i]) ||
             error_set(error, "%s: tensor %s is missing", files->count == 1 ? files->files[0].path : folder,
                       table->params[i].name);
    json_decref(matcher.slots);
    json_decref(names);
    if (!ok)
        tensor_files_close(files);
    return ok;
}

void tensor_files_close(TensorFiles *files) {
    for (int32_t i = 0; i < files->count; i++)
        disk_close(&files->files[i]);
    free(files->files);
    free(files->places);
    *files = (TensorFiles){0};
}

bool tensor_files_read_box(const TensorFiles *files, const ParamTable *table, int32_t param, Box box,
                           float *values, Error *error) {
    return read_wide(files, files->places[param], &table->params[param], box, values, error);
}

static bool upload_box(const TensorFiles *files, Shards *into, int32_t index, Error *error) {
    Box box = shards_box(into, index), first = chunk_at(box, 0);
    TensorPlace place = files->places[index];
    size_t width = dtype_size(into->dtype);
    char *staged = memory_resize(NULL, (size_t)box_size(first), sizeof(float));
    float *wide =
        place.dtype == into->dtype ? NULL : memory_resize(NULL, (size_t)box_size(first), sizeof(float));
    bool ok = true;
    for (int64_t row = 0; ok && row < box.rows; row += first.rows) {
        Box rows = chunk_at(box, row);
        size_t count = (size_t)box_size(rows);
        ok = read_stored(files, place, &into->table->params[index], rows, staged, error);
        if (ok && wide) {
            dtype_widen(wide, staged, place.dtype, count);
            dtype_narrow(staged, into->dtype, wide, count);
        }
        if (ok)
            into->device->ops->upload(into->device,
                                      (char *)into->data[index] + (size_t)(row * box.cols) * width, staged,
                                      count * width);
    }
    free(wide);
    free(staged);
    return ok;
}

bool tensor_files_read(const TensorFiles *files, Shards *into, Error *error) {
    for (int32_t index = 0; index < into->table->count; index++)
        if (box_size(shards_box(into, index)) > 0 && !upload_box(files, into, index, error))
            return false;
    return true;
}
