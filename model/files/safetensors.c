#include "model/files/safetensors.h"

#include "base/integers.h"
#include "base/json_limit.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 };

static const char *const DTYPE_NAMES[] = {[DTYPE_F32] = "F32", [DTYPE_BF16] = "BF16", [DTYPE_F16] = "F16"};

static bool parse_dtype(Dtype *dtype, const char *name, Error *error) {
    for (size_t i = 0; i < LENGTH(DTYPE_NAMES); i++) {
        if (strcmp(name, DTYPE_NAMES[i]) == 0) {
            *dtype = (Dtype)i;
            return true;
        }
    }
    return error_set(error, "dtype %s is not supported, only BF16, F16 and F32", name);
}

static bool parse_shape(StoredTensor *tensor, const json_t *shape, Error *error) {
    if (!json_is_array(shape) || json_array_size(shape) > SAFETENSORS_MAX_RANK)
        return error_set(error, "its shape is not a list of at most %d sizes", SAFETENSORS_MAX_RANK);
    tensor->rank = (int32_t)json_array_size(shape);
    tensor->bytes = (int64_t)dtype_size(tensor->dtype);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_integer_value(size);
        if (!json_is_integer(size) || tensor->shape[axis] < 0 ||
            __builtin_mul_overflow(tensor->bytes, tensor->shape[axis], &tensor->bytes))
            return error_set(error, "its shape holds an impossible size");
    }
    return true;
}

static bool parse_tensor(StoredTensor *tensor, json_t *entry, int64_t data_start, Error *error) {
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets", &begin,
                    &end))
        return error_set(error, "its entry needs a dtype, a shape and two data_offsets");
    if (!parse_dtype(&tensor->dtype, dtype, error) || !parse_shape(tensor, shape, error))
        return false;
    if (begin < 0 || end < begin || end > INT64_MAX - data_start || end - begin != tensor->bytes)
        return error_set(error, "its data_offsets do not match its shape");
    tensor->offset = data_start + begin;
    return true;
}

static bool parse_header(StoredTensors *tensors, const char *text, size_t size, Error *error) {
    if (!json_check_size(text, size, "the header", error))
        return false;
    json_error_t fault;
    json_t *header = json_loadb(text, size, JSON_REJECT_DUPLICATES, &fault), *entry;
    bool ok =
        json_is_object(header) || error_set(error, "bad header: %s", header ? "not an object" : fault.text);
    const char *name;
    json_object_foreach(header, name, entry) {
        if (!ok || strcmp(name, "__metadata__") == 0)
            continue;
        StoredTensor tensor = {.name = string_clone(name)};
        ok = parse_tensor(&tensor, entry, LENGTH_BYTES + (int64_t)size, error) ||
             error_wrap(error, "tensor %s", name);
        PUSH(tensors, tensor);
    }
    json_decref(header);
    return ok;
}

static int by_place(const void *left, const void *right) {
    const StoredTensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static bool check_coverage(StoredTensors *tensors, int64_t data_start, int64_t file_bytes, Error *error) {
    if (tensors->count)
        qsort(tensors->items, tensors->count, sizeof *tensors->items, by_place);
    int64_t end = data_start;
    for (size_t i = 0; i < tensors->count; i++) {
        if (tensors->items[i].offset != end)
            return error_set(error, "tensor %s overlaps another or follows a gap", tensors->items[i].name);
        end += tensors->items[i].bytes;
    }
    if (end > file_bytes)
        return error_set(error, "the file is cut off: it has %" PRId64 " of %" PRId64 " bytes", file_bytes,
                         end);
    if (end < file_bytes)
        return error_set(error, "%" PRId64 " bytes follow the last tensor", file_bytes - end);
    return true;
}

bool safetensors_read_header(StoredTensors *tensors, const DiskFile *file, Error *error) {
    *tensors = (StoredTensors){0};
    struct stat status;
    if (fstat(file->descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s: not a file", file->path);
    uint64_t size;
    if (!disk_read(file, &size, LENGTH_BYTES, 0, error))
        return false;
    if (memcmp(&size, "version ", LENGTH_BYTES) == 0)
        return error_set(error, "%s: a Git LFS pointer, not the weights; run git lfs pull", file->path);
    size = le64toh(size);
    if (size > MAX_HEADER_BYTES)
        return error_set(error, "%s: not a safetensors file: its header would pass %d bytes", file->path,
                         MAX_HEADER_BYTES);
    char *text = NEW(char, size);
    bool ok = disk_read(file, text, size, LENGTH_BYTES, error);
    if (ok && !(parse_header(tensors, text, size, error) &&
                check_coverage(tensors, LENGTH_BYTES + (int64_t)size, status.st_size, error)))
        ok = error_wrap(error, "%s", file->path);
    free(text);
    return ok;
}

void safetensors_free(StoredTensors *tensors) {
    for (size_t i = 0; i < tensors->count; i++)
        free(tensors->items[i].name);
    free(tensors->items);
    *tensors = (StoredTensors){0};
}

void safetensors_format_header(Buffer *out, const Param *params, int32_t count, Dtype dtype) {
    REQUIRE(dtype < LENGTH(DTYPE_NAMES));
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    json_int_t begin = 0;
    for (const Param *param = params; param < params + count; param++) {
        json_int_t rows = param->rows, cols = param->cols;
        json_int_t end = begin + rows * cols * (json_int_t)dtype_size(dtype);
        json_t *shape = param->is_vector ? json_pack("[I]", rows) : json_pack("[II]", rows, cols);
        json_object_set_new(header, param->name,
                            json_pack("{s:s, s:o, s:[II]}", "dtype", DTYPE_NAMES[dtype], "shape", shape,
                                      "data_offsets", begin, end));
        begin = end;
    }
    char *text = json_dumps(header, JSON_COMPACT);
    REQUIRE(text);
    // Spaces align the data, for readers that map the file.
    size_t size = ROUND_UP(strlen(text), LENGTH_BYTES);
    uint64_t length = htole64(size);
    buffer_append(out, &length, LENGTH_BYTES);
    buffer_format(out, "%-*s", (int)size, text);
    free(text);
    json_decref(header);
}

static bool holds(const json_t *array, const json_t *item) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return true;
    return false;
}

static bool collect_files(json_t *files, json_t *weight_map, Error *error) {
    enum { MAX_FILES = 1000 };
    if (json_object_size(weight_map) == 0)
        return error_set(error, "it has no weight_map");
    const char *tensor;
    json_t *file;
    json_object_foreach(weight_map, tensor, file) {
        const char *name = json_string_value(file);
        if (!name || name[0] == '\0' || name[0] == '.' || strchr(name, '/'))
            return error_set(error, "the place of %s is not a file beside the index", tensor);
        if (!holds(files, file))
            json_array_append(files, file);
        if (json_array_size(files) > MAX_FILES)
            return error_set(error, "it names more than %d files", MAX_FILES);
    }
    return true;
}

json_t *safetensors_read_index(const char *path, Error *error) {
    json_t *index = disk_read_json(path, error);
    if (!index)
        return NULL;
    json_t *files = json_array();
    if (!collect_files(files, json_object_get(index, "weight_map"), error)) {
        error_prepend(error, "%s", path);
        json_decref(files);
        files = NULL;
    }
    json_decref(index);
    return files;
}
