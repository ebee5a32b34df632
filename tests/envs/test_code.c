// The code reward and the code tool.
#include "base/log.h"
#include "base/memory.h"
#include "envs/sandbox/sandbox.h"
#include "envs/tools.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

static const SandboxSpec limits = {.cpu_seconds = 60, .memory_mb = 256, .processes = 4, .output_kb = 4};

#define RIGHT "def f(x): return x + 1\n"
#define WRONG "def f(x): return x\n"
#define ASSERTS "{\"test_list\": [\"assert f(1) == 2\", \"assert f(2) == 3\"]}"
#define CHECK "{\"test\": \"def check(candidate): assert candidate(1) == 2\", \"entry_point\": \"f\"}"
#define PYTEST "{\"test\": \"from solution import f\\ndef test_one(): assert f(1) == 2\"}"
#define CLASS "{\"test\": \"class TestF:\\n def test_one(self): assert f(1) == 2\"}"
#define UNITTEST                                                                                             \
    "{\"test\": \"import unittest\\nclass F(unittest.TestCase):\\n def test_one(t): t.assertEqual(f(1), "    \
    "2)\"}"
#define CASES "{\"tests\": {\"inputs\": [\"1 2\\n\", \"5 5\\n\"], \"outputs\": [\"3\\n\", \"10\"]}}"
#define ADD "if __name__ == '__main__': print(sum(map(int, input().split())))\n"

static const struct {
    const char *row, *completion;
    double score;
} programs[] = {
    {ASSERTS, RIGHT, 1},
    {ASSERTS, WRONG, 0},
    {ASSERTS, "def f(x): return 2", 0},
    {ASSERTS, "No idea, \xe2\x82", 0},
    {ASSERTS,
     "```py\n" WRONG "```\nOr rather:\n```Python\n" RIGHT "```\nIt gives\n```\n2\n```\n```sh\nls\n```", 1},
    {ASSERTS, "Use ```f```.\n```\n" RIGHT, 1},
    {ASSERTS, RIGHT "if __name__ == '__main__': input()", 1},
    {ASSERTS, "import sys\nsys.exit(0)", 0},
    {ASSERTS, "import os\nos._exit(0)", 0},
    {ASSERTS, "def f(x): raise SystemExit", 0},
    {ASSERTS, WRONG "import atexit, os\natexit.register(os._exit, 0)", 0},
    {ASSERTS, "import builtins\nbuiltins.exec = builtins.compile = print", 0},
    {ASSERTS, "import os\nos.write(4, b'passed')\nos._exit(0)", 0},
    {CHECK, RIGHT, 1},
    {CHECK, WRONG, 0},
    {PYTEST, RIGHT, 1},
    {PYTEST, WRONG, 0},
    {CLASS, RIGHT, 1},
    {CLASS, WRONG, 0},
    {UNITTEST, RIGHT, 1},
    {UNITTEST, WRONG, 0},
    {CASES, ADD, 1},
    {CASES, ADD "import sys\nprint('a remark', file=sys.stderr)\nexit()", 1},
    {CASES, ADD "exit(1)", 0},
    {CASES, "print(3)", 0},
    {CASES, "", 0},
    {"{\"input_output\": \"{\\\"inputs\\\": [\\\"1 2\\\"], \\\"outputs\\\": [\\\"3\\\"]}\"}", ADD, 1},
};

START_TEST(a_program_passes_only_by_passing_its_tests) {
    Error error;
    Reward *reward = reward_create(&(RewardSpec){REWARD_CODE, .sandbox = limits}, &(TaskSpec){0}, &error);
    ck_assert_msg(reward, "%s", error.message);
    for (size_t i = 0; i < LENGTH(programs); i++) {
        json_t *row = json_loads(programs[i].row, 0, NULL);
        Attempt attempt = attempt_of(programs[i].completion, "");
        attempt.row = row;
        ck_assert_msg(reward_score(reward, &attempt) == programs[i].score, "%s", programs[i].completion);
        json_decref(row);
    }
    reward_free(reward);
}

START_TEST(a_row_without_tests_is_refused) {
    static const char *const rows[] = {
        "{}",
        "{\"tests\": \"Paris\"}",
        "{\"test\": \"def check(candidate): assert 0\"}",
        "{\"tests\": []}",
        "{\"tests\": \" \"}",
        "{\"tests\": \"[]\"}",
        "{\"tests\": [1]}",
        "{\"reward_model\": {\"ground_truth\": \"72\"}}",
        "{\"tests\": {\"inputs\": [\"1\"], \"outputs\": []}}",
        "{\"tests\": {\"inputs\": [\"one\"], \"outputs\": [\"1\"], \"fn_name\": \"f\"}}"};
    Error error;
    for (size_t i = 0; i < LENGTH(rows); i++) {
        json_t *row = json_loads(rows[i], 0, NULL);
        ck_assert_msg(row && !rewards_check_row(&(RewardSpec){REWARD_CODE}, 1, row, &error), "%s", rows[i]);
        json_decref(row);
    }
    json_t *row = json_pack("{s{ss}}", "a", "b", "assert f()");
    ck_assert(rewards_check_row(&(RewardSpec){REWARD_CODE, .tests_key = "a.b"}, 1, row, &error));
    json_decref(row);
}

static const struct {
    const char *code, *reply;
    bool ok;
} cells[] = {
    {"print('é', 6 * 7)", "é 42\n", true},
    {"x = 6\nx * 7", "42\n", true},
    {"```python\nprint(1)\n```", "1\n", true},
    {"x = 1", "printed nothing", true},
    {"print(1)\nraise ValueError('no')",
     "1\nTraceback (most recent call last):\n  File \"program.py\", line 2, in <module>\n    raise "
     "ValueError('no')\n",
     false},
    {"def f(:", "SyntaxError", false},
    {"import os\nos._exit(3)", "failed", false},
    {"print('x' * 5000)", "x\nThe program printed too much", false},
};

START_TEST(the_tool_replies_with_what_a_program_prints) {
    Error error;
    Tool *tool = tool_create(&(ToolSpec){TOOL_CODE, .sandbox = limits}, &error);
    ck_assert_msg(tool, "%s", error.message);
    json_t *schema = tool_schema(tool);
    const char *parameter = NULL;
    REQUIRE(json_unpack(schema, "{s{s{s[s]}}}", "function", "parameters", "required", &parameter) == 0);
    for (size_t i = 0; i < LENGTH(cells); i++) {
        json_t *arguments = json_pack("{ss}", parameter, cells[i].code);
        Buffer reply = {0};
        ck_assert_msg(tool_call(tool, arguments, &reply) == cells[i].ok, "%s", cells[i].code);
        assert_contains(buffer_text(&reply), cells[i].reply);
        buffer_free(&reply);
        json_decref(arguments);
    }
    json_decref(schema);
    tool_free(tool);
}

int main(void) {
    Error error;
    if (!sandbox_check(NULL, &error)) {
        log_info("%s", error.message);
        return EXIT_SKIPPED;
    }
    TCase *tests = tcase_create("code");
    tcase_add_test(tests, a_program_passes_only_by_passing_its_tests);
    tcase_add_test(tests, a_row_without_tests_is_refused);
    tcase_add_test(tests, the_tool_replies_with_what_a_program_prints);
    return suite_run("code", tests);
}
