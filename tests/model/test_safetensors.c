#include "base/files.h"
#include "base/random.h"
#include "model/files/safetensors.h"
#include "tests/support/suite.h"

#include <fcntl.h>

#define TENSOR(name, dtype, shape, offsets)                                                                  \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"

static const char GOOD[] =
    "{" TENSOR("b", "BF16", "[2,3]", "[8,20]") ",'__metadata__':{}," TENSOR("a", "F32", "[2]", "[0,8]") "}";

// The header is written with single quotes.
static Buffer file_bytes(const char *header, size_t data_bytes) {
    Buffer bytes = {0};
    uint64_t size = strlen(header);
    buffer_append(&bytes, &size, sizeof size);
    for (; *header; header++)
        buffer_append(&bytes, *header == '\'' ? "\"" : header, 1);
    buffer_format(&bytes, "%*s", (int)data_bytes, "");
    return bytes;
}

static bool read_header(StoredTensors *tensors, const char *bytes, size_t size, Error *error) {
    char *folder = suite_folder(), *path = path_join(folder, "x.safetensors");
    DiskFile file;
    ck_assert(disk_open(&file, path, O_RDWR | O_CREAT, error) && disk_write(&file, bytes, size, 0, error));
    bool ok = safetensors_read_header(tensors, &file, error);
    if (!ok)
        assert_contains(error->message, path);
    disk_close(&file);
    free(path);
    free(folder);
    return ok;
}

static void assert_refused(const char *bytes, size_t size, const char *cause) {
    StoredTensors tensors;
    Error error;
    ck_assert(!read_header(&tensors, bytes, size, &error));
    assert_contains(error.message, cause);
    safetensors_free(&tensors);
}

START_TEST(tensors_are_listed_in_file_order) {
    Buffer bytes = file_bytes(GOOD, 20);
    StoredTensors tensors;
    Error error;
    ck_assert_msg(read_header(&tensors, bytes.data, bytes.size, &error), "%s", error.message);
    ck_assert_uint_eq(tensors.count, 2);
    const StoredTensor *last = &tensors.items[1];
    ck_assert_str_eq(last->name, "b");
    ck_assert(last->dtype == DTYPE_BF16 && last->rank == 2 && last->shape[1] == 3 && last->bytes == 12);
    ck_assert_int_eq(last->offset, (int64_t)bytes.size - 12);
    safetensors_free(&tensors);
    buffer_free(&bytes);
}
END_TEST

START_TEST(a_file_cut_at_any_byte_is_refused) {
    Buffer bytes = file_bytes(GOOD, 20);
    for (size_t size = 0; size < bytes.size; size++)
        assert_refused(bytes.data, size, "cut off");
    buffer_free(&bytes);
}
END_TEST

static const char *const BAD_HEADERS[][2] = {
    {"{'a':", "bad header"},
    {"[]", "not an object"},
    {"{'a':1}", "tensor a: its entry needs"},
    {"{" TENSOR("a", "I8", "[8]", "[0,8]") "}", "dtype I8"},
    {"{" TENSOR("a", "F32", "[3]", "[0,8]") "}", "do not match"},
    {"{" TENSOR("a", "F32", "[2]", "[-8,0]") "}", "do not match"},
    {"{" TENSOR("a", "F32", "[2]", "[9223372036854775799,9223372036854775807]") "}", "do not match"},
    {"{" TENSOR("a", "F32", "[-1,-2]", "[0,8]") "}", "impossible size"},
    {"{" TENSOR("a", "F32", "[4294967296,4294967296]", "[0,0]") "}", "impossible size"},
    {"{" TENSOR("a", "F32", "[1,1,1,1,1,1,1,1,2]", "[0,8]") "}", "at most 8"},
    {"{" TENSOR("a", "F32", "[1]", "[4,8]") "}", "gap"},
    {"{" TENSOR("a", "F32", "[1]", "[0,4]") "}", "4 bytes follow"},
    {"{" TENSOR("a", "F32", "[2]", "[0,8]") "," TENSOR("b", "F32", "[1]", "[4,8]") "}", "overlaps"},
    {"{" TENSOR("a", "F32", "[1]", "[0,4]") "," TENSOR("a", "F32", "[1]", "[4,8]") "}", "duplicate"},
};

START_TEST(a_bad_header_is_refused) {
    Buffer bytes = file_bytes(BAD_HEADERS[_i][0], 8);
    assert_refused(bytes.data, bytes.size, BAD_HEADERS[_i][1]);
    buffer_free(&bytes);
}
END_TEST

START_TEST(other_kinds_of_file_are_named) {
    const char *pointer = "version https://git-lfs.github.com/spec/v1\n", *page = "<!DOCTYPE html>";
    assert_refused(pointer, strlen(pointer), "git lfs pull");
    assert_refused(page, strlen(page), "not a safetensors file");
}
END_TEST

START_TEST(a_damaged_header_never_points_outside_the_file) {
    for (uint64_t trial = 0; trial < 500; trial++) {
        Buffer bytes = file_bytes(GOOD, 20);
        const char marks[] = "0129-,:[]{}\"e";
        bytes.data[random_below(random_at(trial, 0), bytes.size)] =
            marks[random_below(random_at(trial, 1), sizeof marks)];
        StoredTensors tensors;
        Error error;
        bool ok = read_header(&tensors, bytes.data, bytes.size, &error);
        for (size_t i = 0; ok && i < tensors.count; i++)
            ck_assert_int_le(tensors.items[i].offset + tensors.items[i].bytes, (int64_t)bytes.size);
        safetensors_free(&tensors);
        buffer_free(&bytes);
    }
}
END_TEST

START_TEST(an_index_names_only_files_beside_it) {
    const char *const places[] = {"\"../x.safetensors\"", "\"/tmp/x\"", "\"..\"", "\"\"", "3"};
    char *folder = suite_folder();
    for (size_t i = 0; i < LENGTH(places); i++) {
        char *text = string_format("{\"weight_map\": {\"a\": %s}}", places[i]);
        char *path = suite_write(folder, "index.json", text);
        Error error;
        ck_assert_ptr_null(safetensors_read_index(path, &error));
        assert_contains(error.message, "not a file beside the index");
        free(path);
        free(text);
    }
    free(folder);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("safetensors");
    tcase_add_test(tests, tensors_are_listed_in_file_order);
    tcase_add_test(tests, a_file_cut_at_any_byte_is_refused);
    tcase_add_loop_test(tests, a_bad_header_is_refused, 0, LENGTH(BAD_HEADERS));
    tcase_add_test(tests, other_kinds_of_file_are_named);
    tcase_add_test(tests, a_damaged_header_never_points_outside_the_file);
    tcase_add_test(tests, an_index_names_only_files_beside_it);
    return suite_run("safetensors", tests);
}
