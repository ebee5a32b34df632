// What needs no reference. The comparisons with transformers are in tests/python.
#include "tests/support/suite.h"
#include "text/tokenizer.h"

START_TEST(a_failed_encoding_appends_nothing) {
    Error error;
    Tokenizer *tokenizer = tokenizer_builtin("10+", &error);
    TokenList ids = {0};
    ck_assert(tokenizer_encode(tokenizer, "0+", 2, true, &ids, &error));
    ck_assert(!tokenizer_encode(tokenizer, "1+2", 3, true, &ids, &error));
    assert_contains(error.message, "'2' is not in the tokenizer's alphabet");
    ck_assert(!tokenizer_encode(tokenizer, "1\xc3", 2, true, &ids, &error));
    assert_contains(error.message, "not valid UTF-8 at byte 2");
    ck_assert(ids.count == 2 && ids.items[0] == 1 && ids.items[1] == 2);
    free(ids.items);
    tokenizer_free(tokenizer);
}

START_TEST(a_token_has_raw_bytes_and_an_unknown_id_has_none) {
    Error error;
    Tokenizer *tokenizer = tokenizer_builtin(NULL, &error);
    size_t size = 0;
    for (int32_t id = 0; id < 256; id++)
        ck_assert((uint8_t)*tokenizer_bytes(tokenizer, id, &size) == id && size == 1);
    ck_assert(tokenizer_bytes(tokenizer, 257, &size) && size == 0);
    ck_assert(tokenizer_bytes(tokenizer, -1, &size) && size == 0);
    tokenizer_free(tokenizer);
}

START_TEST(an_alphabet_is_not_empty_and_has_no_repeats) {
    Error error;
    ck_assert_ptr_null(tokenizer_builtin("", &error));
    assert_contains(error.message, "empty");
    ck_assert_ptr_null(tokenizer_builtin("aba", &error));
    assert_contains(error.message, "byte 3 of the alphabet repeats");
}

START_TEST(broken_json_gives_its_line) {
    Error error;
    ck_assert_ptr_null(tokenizer_parse("{\n\"model\": ", NULL, &error));
    assert_contains(error.message, "tokenizer.json:2: ");
}

int main(void) {
    TCase *tests = tcase_create("tokenizer");
    tcase_add_test(tests, a_failed_encoding_appends_nothing);
    tcase_add_test(tests, a_token_has_raw_bytes_and_an_unknown_id_has_none);
    tcase_add_test(tests, an_alphabet_is_not_empty_and_has_no_repeats);
    tcase_add_test(tests, broken_json_gives_its_line);
    return suite_run("tokenizer", tests);
}
