#include "base/files.h"
#include "base/memory.h"
#include "base/trace.h"
#include "tests/support/suite.h"

// Empty if there is no such file.
static Buffer read_trace(const char *folder, TraceStream stream, TraceAge age) {
    char *path = trace_path(folder, 0, stream, age);
    Buffer text = {0};
    file_read(path, &text, &(Error){0});
    free(path);
    return text;
}

START_TEST(old_calls_make_way_for_new_ones_and_leave_the_phases_alone) {
    enum { MOST_BYTES = 4000, WRITES = 100 };
    char *folder = suite_folder();
    for (int i = 0; i < WRITES; i++) {
        trace_open(folder, 0, MOST_BYTES);
        if (i == 0)
            trace_record(TRACK_DEVICE, "rollout", 1, 2, 0);
        for (int call = 0; call < 3; call++)
            trace_record(TRACK_ENVIRONMENT, "math", 1, 1.5, i);
        trace_close();
    }
    Buffer older = read_trace(folder, TRACE_CALLS, TRACE_OLDER),
           newer = read_trace(folder, TRACE_CALLS, TRACE_NEWER);
    Buffer phases = read_trace(folder, TRACE_PHASES, TRACE_NEWER);
    buffer_append_text(&older, buffer_text(&newer));
    ck_assert(older.size >= MOST_BYTES / 4 && older.size < MOST_BYTES * 0.6);
    assert_contains(older.data, ",500000,\"environment\",\"math\",99]\n");
    assert_contains(phases.data, ",1000000,\"device\",\"rollout\",0]\n");
    buffer_free(&phases);
    buffer_free(&newer);
    buffer_free(&older);
    free(folder);
}
END_TEST

START_TEST(a_name_is_cut_between_characters_and_stays_json) {
    char *folder = suite_folder();
    trace_open(folder, 0, 1 << 20);
    trace_record(TRACK_ENVIRONMENT, "\"\néééééééééééééééééééééééé", 1, 2, 0);
    trace_record(TRACK_ENVIRONMENT, "not \xff UTF-8", 1, 2, 0);
    trace_close();
    Buffer calls = read_trace(folder, TRACE_CALLS, TRACE_NEWER);
    assert_contains(buffer_text(&calls), ",\"\\\"\\néééééééééééééééééééé\",0]\n");
    assert_contains(buffer_text(&calls), ",\"?\",0]\n");
    buffer_free(&calls);
    free(folder);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("trace");
    tcase_add_test(tests, old_calls_make_way_for_new_ones_and_leave_the_phases_alone);
    tcase_add_test(tests, a_name_is_cut_between_characters_and_stays_json);
    return suite_run("trace", tests);
}
