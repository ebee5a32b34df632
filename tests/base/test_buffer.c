#include "base/buffer.h"
#include "tests/support/suite.h"

#include <stdlib.h>

START_TEST(an_empty_buffer_is_an_empty_text) {
    Buffer buffer = {0};
    buffer_truncate(&buffer, 0);
    ck_assert_str_eq(buffer_text(&buffer), "");
    char *text = buffer_take(&buffer);
    ck_assert_str_eq(text, "");
    free(text);
}
END_TEST

START_TEST(growing_keeps_every_byte_and_a_final_nul) {
    Buffer buffer = {0};
    for (size_t i = 0; i < 1000; i++) {
        buffer_append(&buffer, &(char){(char)i}, 1);
        ck_assert(buffer.size == i + 1 && buffer.data[buffer.size] == '\0');
    }
    for (size_t i = 0; i < buffer.size; i++)
        ck_assert(buffer.data[i] == (char)i);
    buffer_free(&buffer);
    ck_assert(!buffer.data && buffer.size == 0);
}
END_TEST

START_TEST(text_is_formatted_cut_and_taken) {
    Buffer buffer = {0};
    buffer_append_text(&buffer, "step ");
    buffer_format(&buffer, "%d%5000s", 12, "!");
    ck_assert(buffer.size == 5007 && buffer.data[5006] == '!');
    buffer_truncate(&buffer, 7);
    char *text = buffer_take(&buffer);
    ck_assert_str_eq(text, "step 12");
    ck_assert(!buffer.data && buffer.size == 0);
    free(text);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("buffer");
    tcase_add_test(tests, an_empty_buffer_is_an_empty_text);
    tcase_add_test(tests, growing_keeps_every_byte_and_a_final_nul);
    tcase_add_test(tests, text_is_formatted_cut_and_taken);
    return suite_run("buffer", tests);
}
