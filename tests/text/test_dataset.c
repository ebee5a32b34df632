#include "base/memory.h"
#include "tests/support/suite.h"
#include "text/dataset.h"

#include <stdio.h>

static const char CLEAN[] = "{\"n\": 0}\n{\"n\": 1}\n";

static Dataset *open_text(const char *text, Error *error) {
    char *folder = suite_folder(), *path = suite_write(folder, "rows.jsonl", text);
    Dataset *dataset = dataset_open(path, error);
    free(path);
    free(folder);
    return dataset;
}

static uint64_t hash_of(const char *text) {
    Error error;
    Dataset *dataset = open_text(text, &error);
    ck_assert_msg(dataset, "%s", error.message);
    uint64_t hash = dataset_hash(dataset);
    dataset_close(dataset);
    return hash;
}

static const struct {
    const char *text;
    int64_t last_line;
} UNTIDY[] = {{"\xef\xbb\xbf{\"n\": 0}\n{\"n\": 1}\n", 2},
              {"{\"n\": 0}\r\n{\"n\": 1}\r\n", 2},
              {"\n{\"n\": 0}\n \t\r\n{\"n\": 1}\n\n", 4},
              {"{\"n\": 0}\n{\"n\": 1}", 2}};

START_TEST(untidy_files_give_the_rows_of_a_clean_one) {
    Error error;
    Dataset *dataset = open_text(UNTIDY[_i].text, &error);
    ck_assert_msg(dataset, "%s", error.message);
    ck_assert_int_eq(dataset_count(dataset), 2);
    for (int64_t i = 0; i < 2; i++) {
        json_t *row = dataset_row(dataset, i, &error), *expected = json_pack("{si}", "n", (int)i);
        ck_assert(json_equal(row, expected));
        json_decref(row);
        json_decref(expected);
    }
    ck_assert_int_eq(dataset_line(dataset, 1), UNTIDY[_i].last_line);
    ck_assert(dataset_hash(dataset) == hash_of(CLEAN));
    dataset_close(dataset);
}

static const struct {
    const char *text, *message;
} BAD[] = {{"", "rows.jsonl: the file has no rows"},
           {"\n\r\n", "rows.jsonl: the file has no rows"},
           {"\xff\xfe{", "rows.jsonl:1: the file is UTF-16"},
           {"PAR1", "rows.jsonl:1: the file is Parquet"},
           {"\x1f\x8b", "rows.jsonl:1: the file is compressed"},
           {"{}\n\n42\n", "rows.jsonl:3: the row is not a JSON object"},
           {"{}\n{\"n\": ", "rows.jsonl:2: broken JSON"},
           {"{}{}\n", "rows.jsonl:1: broken JSON"},
           {"{\"n\": \"caf\xe9\"}", "rows.jsonl:1: broken JSON"}};

START_TEST(bad_files_give_file_line_and_cause) {
    Error error;
    ck_assert_ptr_null(open_text(BAD[_i].text, &error));
    assert_contains(error.message, BAD[_i].message);
}

START_TEST(the_hash_follows_content_and_order) {
    ck_assert(hash_of(CLEAN) != hash_of("{\"n\": 1}\n{\"n\": 0}\n"));
    ck_assert(hash_of(CLEAN) != hash_of("{\"n\": 2}\n{\"n\": 1}\n"));
}

START_TEST(a_file_that_changes_while_open_is_noticed) {
    Error error;
    Dataset *dataset = open_text(CLEAN, &error);
    FILE *file = fopen(dataset_path(dataset), "w");
    ck_assert(file && fputs("{\"n\": 0}\n{\"n\": 7}\n", file) >= 0 && fclose(file) == 0);
    ck_assert_ptr_null(dataset_row(dataset, 1, &error));
    assert_contains(error.message, "rows.jsonl:2: the file has changed");
    dataset_close(dataset);
}

START_TEST(dotted_keys_reach_into_objects) {
    Error error;
    json_t *row = json_loads("{\"a\": {\"b\": 1, \"c\": 2}, \"a.c\": 3}", 0, NULL);
    ck_assert_int_eq(json_integer_value(row_field(row, "a.b", &error)), 1);
    ck_assert_int_eq(json_integer_value(row_field(row, "a.c", &error)), 3);
    ck_assert_ptr_null(row_field(row, "a.b.c", NULL));
    ck_assert_ptr_null(row_field(row, "x", &error));
    ck_assert_str_eq(error.message, "the row has no \"x\"; it has: a, a.c");
    ck_assert_ptr_null(row_field(row, "a.x", &error));
    assert_contains(error.message, "it has: a.b, a.c");
    json_decref(row);
}

int main(void) {
    TCase *tests = tcase_create("dataset");
    tcase_add_loop_test(tests, untidy_files_give_the_rows_of_a_clean_one, 0, LENGTH(UNTIDY));
    tcase_add_loop_test(tests, bad_files_give_file_line_and_cause, 0, LENGTH(BAD));
    tcase_add_test(tests, the_hash_follows_content_and_order);
    tcase_add_test(tests, a_file_that_changes_while_open_is_noticed);
    tcase_add_test(tests, dotted_keys_reach_into_objects);
    return suite_run("dataset", tests);
}
