#include "base/files.h"
#include "tests/support/suite.h"
#include "text/data/index.h"
#include "text/dataset.h"

#include <stdio.h>
#include <xxhash.h>

static const char CLEAN[] = "{\"n\": 0}\n{\"n\": 1}\n";

// Reads every row too, as the start of a job does.
static Dataset *open_bytes(const char *name, const char *bytes, size_t size, Error *error) {
    char *folder = suite_folder(), *path = path_join(folder, name);
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    Dataset *dataset = dataset_open(path, error);
    free(path);
    free(folder);
    for (int64_t i = 0; dataset && i < dataset_count(dataset); i++) {
        json_t *row = dataset_row(dataset, i, error);
        if (!row) {
            dataset_close(dataset);
            return NULL;
        }
        json_decref(row);
    }
    return dataset;
}

static Dataset *open_text(const char *text, Error *error) {
    return open_bytes("rows.jsonl", text, strlen(text), error);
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
              {"{\"n\": 0}\n{\"n\": 1}", 2},
              {"{\"n\": 0}\r{\"n\": 1}\r", 2},
              {"{\"n\": 0}\n\xef\xbb\xbf{\"n\": 1}\n", 2},
              {"[\n  {\"n\": 0},\n  {\"n\": 1}\n]\n", 3},
              {"[{\"n\": 0},{\"n\": 1}]", 1}};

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
} BAD[] = {
    {"", "rows.jsonl: the file has no rows"},
    {"\n\r\n", "rows.jsonl: the file has no rows"},
    {"\xff\xfe{", "rows.jsonl:1: the file is UTF-16"},
    {"PAR1", "rows.jsonl:1: the file is Parquet"},
    {"\x1f\x8b", "rows.jsonl:1: the file is compressed"},
    {"{}\n\n42\n", "rows.jsonl:3: the row is not a JSON object"},
    {"{}\n{\"n\": ", "rows.jsonl:2: broken JSON"},
    {"{}\n{\"n\": 1\n{}\n", "rows.jsonl:2: broken JSON at column 1 of its line 2: '}' expected"},
    {"{\"é\": True}", "rows.jsonl:1: broken JSON at column 10: invalid token near 'True'; JSON writes true"},
    {"{'n': 1}", "JSON takes double quotes"},
    {"{\"n\": \"\\sqrt\"}", "a backslash must be doubled"},
    {"{\"n\": \"\\ud83d\"}", "invalid Unicode '\\uD83D'"},
    {"{},\n{}\n", "rows.jsonl:1: broken JSON: a comma follows the row"},
    {"[{},\n{}\n", "rows.jsonl:3: broken JSON: the file ends before the array"},
    {"[{}\n{}]", "rows.jsonl:2: broken JSON: ',' or ']' expected"},
    {"[{}]\n[{}]", "rows.jsonl:2: more follows the array"},
    {"[[]]", "rows.jsonl:1: the row is not a JSON object"},
    {"[]", "rows.jsonl: the file has no rows"},
    {"PK\3\4", "a workbook"},
    {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
    {"{}\n{\"n\": \"a}\n{\"n\": 1}\n", "rows.jsonl:2: broken JSON at column 9: unexpected newline"},
    {"{}\n{\"n\": [1,\n{}\n{}\n{}\n", "rows.jsonl:2: broken JSON at column 1 of its line 3"},
    {"{}\n{\"n\": NaN, \"m\": 1,}\n", "rows.jsonl:2: broken JSON"},
    {"{}\n{\"n\": nan}\n", "rows.jsonl:2: broken JSON at column 9: invalid token"},
    {"// sums\n{}\n", "JSON has no comments"},
    {"{}{}\n", "rows.jsonl:1: broken JSON"},
    {"{\"n\": \"caf\xe9\"}", "rows.jsonl:1: broken JSON"}};

START_TEST(bad_files_give_file_line_and_cause) {
    Error error;
    ck_assert_ptr_null(open_text(BAD[_i].text, &error));
    assert_contains(error.message, BAD[_i].message);
}

static void assert_rows(const Dataset *dataset, const char *expected) {
    Error error;
    json_t *rows = json_array();
    for (int64_t i = 0; i < dataset_count(dataset); i++)
        json_array_append_new(rows, dataset_row(dataset, i, &error));
    char *text = json_dumps(rows, JSON_COMPACT | JSON_SORT_KEYS);
    ck_assert_str_eq(text, expected);
    free(text);
    json_decref(rows);
}

static const struct {
    const char *text;
    int64_t last_line;
} TABLES[] = {{"prompt,answer\n\"a, \"\"b\"\"\nc\",1\nd,2\n", 4},
              {"\xef\xbb\xbfprompt,answer\r\n\"a, \"\"b\"\"\r\nc\",1\r\nd,2", 4},
              {"prompt,answer\r\"a, \"\"b\"\"\rc\",1\rd,2\r\x1a", 4},
              {"prompt;answer\n\"a, \"\"b\"\"\nc\";1\nd;2\n", 4},
              {"sep=|\nprompt|answer\n\"a, \"\"b\"\"\nc\"|1\nd|2\n", 5},
              {"\"prompt\"\t\"answer\"\n\"a, \"\"b\"\"\nc\"\t\"1\"\n\"d\"\t\"2\"\n", 4},
              {"Sums, \"new; 2024, all\n\n,,\n PROMPT ,Answer\n\"a, \"\"b\"\"\nc\",1\n\n,\nd,2\n", 9},
              {"Prompt,\nprompt,answer\n\"a, \"\"b\"\"\nc\",1\nd,2\n", 5},
              {"[draft] sums\nprompt,answer,,\n\"a, \"\"b\"\"\nc\",1,,\nd,2\n", 5},
              {",prompt,answer\n0,\"a, \"\"b\"\"\nc\",1\n1,d,2\n", 4},
              {"prompt, answer\n\"a, \"\"b\"\"\nc\", 1\nd, \"2\"\n", 4},
              {"prompt,answer\n\"a, \"\"b\"\"\nc\",1\n\xef\xbb\xbfprompt,answer\nd,2\n", 5}};

START_TEST(untidy_tables_give_the_rows_of_a_clean_one) {
    Error error;
    Dataset *clean = open_bytes("rows.csv", TABLES[0].text, strlen(TABLES[0].text), &error);
    Dataset *dataset = open_bytes("rows.csv", TABLES[_i].text, strlen(TABLES[_i].text), &error);
    ck_assert_msg(dataset, "%s", error.message);
    assert_rows(dataset,
                "[{\"answer\":\"1\",\"prompt\":\"a, \\\"b\\\"\\nc\"},{\"answer\":\"2\",\"prompt\":\"d\"}]");
    ck_assert_int_eq(dataset_line(dataset, 1), TABLES[_i].last_line);
    ck_assert(dataset_hash(dataset) == dataset_hash(clean));
    dataset_close(dataset);
    dataset_close(clean);
}

static const struct {
    const char *name, *text, *rows;
} ODD[] = {
    {"a.csv", "prompt\nprompt\nx;y\n", "[{\"prompt\":\"prompt\"},{\"prompt\":\"x;y\"}]"},
    {"a.csv", "Sums\nq,a\n 007,\n", "[{\"a\":\"\",\"q\":\" 007\"}]"},
    {"a.csv", "Prompt,prompt\na,b\n", "[{\"Prompt\":\"a\",\"prompt\":\"b\"}]"},
    {"a.csv", "prompt,Data Source\n\"[{\"\"role\"\": 1}]\",[1]\n",
     "[{\"data_source\":\"[1]\",\"prompt\":[{\"role\":1}]}]"},
    {"a.tsv", "prompt\n\"Hi\", she said\n", "[{\"prompt\":\"\\\"Hi\\\", she said\"}]"},
    {"a.csv", "{\"a\": 1}\n", "[{\"a\":1}]"},
    {"a.json", "{\"a\": [\"NaN \\\" ]} 1e999\\\\\", NaN]}", "[{\"a\":[\"NaN \\\" ]} 1e999\\\\\",null]}]"},
    {"a.json", "{\n \"a\": [NaN, -Infinity, 1e999, -9223372036854775808, 9223372036854775808]\n}",
     "[{\"a\":[null,null,null,-9223372036854775808,\"9223372036854775808\"]}]"}};

START_TEST(odd_files_keep_their_meaning) {
    Error error;
    Dataset *dataset = open_bytes(ODD[_i].name, ODD[_i].text, strlen(ODD[_i].text), &error);
    ck_assert_msg(dataset, "%s", error.message);
    assert_rows(dataset, ODD[_i].rows);
    dataset_close(dataset);
}

static const struct {
    const char *text, *message;
} BAD_TABLES[] = {
    {"prompt,answer\n", "rows.csv: the file has no rows"},
    {"```csv\nprompt\na\n```\n", "rows.csv:1: the file is in a Markdown fence"},
    {"T\nprompt,a,a\n1,2,3\n", "rows.csv:2: two columns are named \"a\""},
    {"prompt,answer\n\"a\nb\",1\nc,d,2\n", "rows.csv:4: the row has 3 cells, and the header 2"},
    {"prompt,answer\na,1\n1 row\n", "rows.csv:3: the row has 1 cell, and the header 2"},
    {"prompt,answer\n\"a,1\nb,2\n", "rows.csv:2: a quote opens a cell, and none closes it"},
    {"prompt,answer\n\"a\" b,1\n", "rows.csv:2: text follows a cell's closing quote"},
    {"prompt\tanswer\n\"a\t1\n\"b\" c\t2\n", "rows.csv:2: text follows a cell's closing quote"},
    {"prompt,answer\ncaf\xe9,1\n", "rows.csv:2: the text is not UTF-8"},
    {"prompt\n\"[{'role': 'user'}]\"\n", "rows.csv:2: \"prompt\" holds messages as Python prints them"}};

START_TEST(bad_tables_give_file_line_and_cause) {
    Error error;
    ck_assert_ptr_null(open_bytes("rows.csv", BAD_TABLES[_i].text, strlen(BAD_TABLES[_i].text), &error));
    assert_contains(error.message, BAD_TABLES[_i].message);
}

static void append_repeated(Buffer *text, char byte, size_t count) {
    char *bytes = memset(NEW(char, count), byte, count);
    buffer_append(text, bytes, count);
    free(bytes);
}

START_TEST(nesting_has_a_limit) {
    Buffer text = {0};
    buffer_append_text(&text, "{\"a\":");
    append_repeated(&text, '[', 2048 - 1 + (size_t)_i);
    append_repeated(&text, ']', 2048 - 1 + (size_t)_i);
    buffer_append_text(&text, "}");
    Error error;
    Dataset *dataset = open_text(text.data, &error);
    ck_assert(_i ? !dataset && strstr(error.message, "nested more than 2048 deep") : dataset != NULL);
    dataset_close(dataset);
    buffer_free(&text);
}

START_TEST(a_row_has_a_limit) {
    Buffer text = {0};
    buffer_append_text(&text, _i ? "prompt\n\"" : "{}\n{\"a\": \"");
    append_repeated(&text, 'x', INDEX_MAX_ROW_BYTES + (1 << 20));
    Error error;
    ck_assert_ptr_null(open_bytes("rows", text.data, text.size, &error));
    assert_contains(error.message, "rows:2: the row is longer than 64 MiB");
    buffer_free(&text);
}

// Blanks before a row put the end of the first window at each of its bytes in turn.
START_TEST(a_row_may_be_cut_anywhere_by_a_window) {
    const char *row =
        _i ? "\xef\xbb\xbf\"é\"\"\r\n😀\" ,12\r\nz,3" : "{\"a\": [true, \"é\\ud83d\\ude00\", -12.5e3]}\r\n{}";
    uint64_t hash = 0;
    for (size_t cut = 0; cut <= strlen(row); cut++) {
        Buffer text = {0};
        buffer_append_text(&text, _i ? "prompt,answer\n" : "{}\n");
        append_repeated(&text, ' ', 2 * INDEX_WINDOW_BYTES - text.size - cut - 1);
        buffer_format(&text, "\n%s", row);
        Error error;
        Dataset *dataset = open_bytes("rows", text.data, text.size, &error);
        ck_assert_msg(dataset, "%s", error.message);
        hash = cut ? hash : dataset_hash(dataset);
        ck_assert(dataset_hash(dataset) == hash);
        ck_assert_int_eq(dataset_line(dataset, dataset_count(dataset) - 1), 4 + _i);
        dataset_close(dataset);
        buffer_free(&text);
    }
}

// Checkpoints hold it.
START_TEST(the_hash_of_jsonl_never_changes) {
    uint64_t first = XXH3_64bits_withSeed("{\"n\": 0}", 8, 0);
    ck_assert(hash_of(CLEAN) == XXH3_64bits_withSeed("{\"n\": 1}", 8, first));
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
    tcase_add_loop_test(tests, untidy_tables_give_the_rows_of_a_clean_one, 0, LENGTH(TABLES));
    tcase_add_loop_test(tests, odd_files_keep_their_meaning, 0, LENGTH(ODD));
    tcase_add_loop_test(tests, bad_tables_give_file_line_and_cause, 0, LENGTH(BAD_TABLES));
    tcase_add_loop_test(tests, nesting_has_a_limit, 0, 2);
    tcase_add_loop_test(tests, a_row_has_a_limit, 0, 2);
    tcase_add_loop_test(tests, a_row_may_be_cut_anywhere_by_a_window, 0, 2);
    tcase_add_test(tests, the_hash_of_jsonl_never_changes);
    tcase_add_test(tests, the_hash_follows_content_and_order);
    tcase_add_test(tests, a_file_that_changes_while_open_is_noticed);
    tcase_add_test(tests, dotted_keys_reach_into_objects);
    return suite_run("dataset", tests);
}
