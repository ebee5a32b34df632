#include "envs/builtin/code.h"

#include "base/clock.h"

#include <math.h>

static TextSpan take_word(TextSpan *text) {
    span_skip_spaces(text);
    TextSpan word = {text->start, text->start};
    while (word.end < text->end && !isspace((unsigned char)*word.end))
        word.end++;
    text->start = word.end;
    return word;
}

// NaN unless the word is a number.
static double number_of(TextSpan word) {
    char text[64] = "", *end;
    if (span_size(word) == 0 || span_size(word) >= sizeof text)
        return NAN;
    memcpy(text, word.start, span_size(word));
    double number = strtod(text, &end);
    return end == text + span_size(word) && !strpbrk(text, "xX") ? number : NAN;
}

// A number with a point may be spelt otherwise. One with six decimals or more has been rounded.
static bool is_same_word(TextSpan given, TextSpan expected) {
    if (span_size(given) == span_size(expected) && memcmp(given.start, expected.start, span_size(given)) == 0)
        return true;
    const char *point = span_find(expected, ".");
    if (!point)
        return false;
    double number = number_of(expected);
    bool is_rounded = span_count_digits((TextSpan){point + 1, expected.end}) >= 6;
    return fabs(number_of(given) - number) <= (is_rounded ? 1e-6 * fmax(fabs(number), 1) : 1e-9);
}

static bool same_words(TextSpan given, TextSpan expected) {
    for (;;) {
        TextSpan left = take_word(&given), right = take_word(&expected);
        if (!is_same_word(left, right))
            return false;
        if (span_size(left) == 0)
            return true;
    }
}

// `output` is what the program must print, or NULL.
static double score_run(Sandbox *sandbox, const Program *program, const json_t *output, Error *error) {
    Execution execution;
    double score = NAN;
    if (sandbox_run(sandbox, program, &execution, error))
        score = execution.ending == ENDED_WELL &&
                (!output ||
                 same_words(span_of(execution.output.data, execution.output.size), span_of_json(output)));
    execution_free(&execution);
    return score;
}

// All cases share one deadline. If they are quick and yet too many, the fault is not the program's.
static double score_script(Sandbox *sandbox, CodeBlocks blocks, const json_t *tests, Error *error) {
    const double quick_case = 1, began = clock_now();
    Buffer source = {0};
    for (size_t i = 0; i < blocks.count; i++) {
        buffer_append(&source, "", i > 0);
        code_block_append(blocks.items[i], &source);
    }
    Program program = {PROGRAM_SCRIPT, span_of(source.data, source.size),
                       .deadline = sandbox_deadline(sandbox)};
    const json_t *inputs = json_object_get(tests, "inputs"), *outputs = json_object_get(tests, "outputs");
    double score = 1;
    for (size_t i = 0; score == 1 && i < json_array_size(inputs); i++) {
        double now = clock_now();
        program.input = span_of_json(json_array_get(inputs, i));
        score = score_run(sandbox, &program, json_array_get(outputs, i), error);
        bool was_quick = now - began < quick_case * (double)i && program.deadline - now < quick_case;
        if (score == 0 && was_quick && clock_now() > program.deadline) {
            error_format(error,
                         "there was time for only %zu of the row's %zu cases: raise env.sandbox.cpu_seconds",
                         i, json_array_size(inputs));
            score = NAN;
        }
    }
    buffer_free(&source);
    return score;
}

// As python/baton/sandbox/judge.py reads one. An empty one is left out.
static void add_field(Buffer *fields, const char *name, CodeBlock value) {
    if (span_size(value.text) == 0)
        return;
    buffer_append(fields, "", 1);
    buffer_format(fields, "%s=", name);
    code_block_append(value, fields);
}

// The code that a completion may go on from. A chat template or `data.template` may have put it among other
// text.
static void add_prompts(Buffer *fields, const Attempt *attempt) {
    const json_t *prompt = json_object_get(attempt->row, "prompt");
    if (json_is_array(prompt))
        prompt = json_object_get(json_array_get(prompt, json_array_size(prompt) - 1), "content");
    TextSpan texts[] = {span_of_json(prompt), span_of_json(json_object_get(attempt->row, "starter_code")),
                        span_of(attempt->prompt, attempt->prompt_size)};
    for (size_t i = 0; i < LENGTH(texts); i++) {
        add_field(fields, "prompt", (CodeBlock){texts[i]});
        if (span_find(texts[i], "```"))
            add_field(fields, "prompt", (CodeBlock){code_find(texts[i])});
    }
}

static void add_tests(Buffer *fields, const json_t *tests) {
    add_field(fields, "tests", (CodeBlock){span_of_json(json_object_get(tests, "statements"))});
    add_field(fields, "entry", (CodeBlock){span_of_json(json_object_get(tests, "entry"))});
    add_field(fields, "function", (CodeBlock){span_of_json(json_object_get(tests, "function"))});
    if (json_object_get(tests, "function")) {
        char *calls = json_dumps(tests, JSON_COMPACT);
        REQUIRE(calls);
        add_field(fields, "calls", (CodeBlock){span_of(calls, strlen(calls))});
        free(calls);
    }
}

static double score_tested(Sandbox *sandbox, CodeBlocks blocks, const Attempt *attempt, const json_t *tests,
                           Error *error) {
    Buffer fields = {0};
    add_tests(&fields, tests);
    add_prompts(&fields, attempt);
    for (size_t i = 0; i < blocks.count; i++)
        add_field(&fields, "block", blocks.items[i]);
    Program program = {PROGRAM_TESTED, span_of(fields.data, fields.size),
                       .deadline = sandbox_deadline(sandbox)};
    double score = score_run(sandbox, &program, NULL, error);
    buffer_free(&fields);
    return score;
}

double code_score(Sandbox *sandbox, const Attempt *attempt, const char *tests_key, Error *error) {
    json_t *tests = code_read_tests(attempt->row, tests_key, error);
    if (!tests)
        return NAN;
    CodeBlocks blocks = code_blocks_find(span_of(attempt->completion, attempt->completion_size));
    double score = json_object_get(tests, "statements") || json_object_get(tests, "function")
                       ? score_tested(sandbox, blocks, attempt, tests, error)
                       : score_script(sandbox, blocks, tests, error);
    free(blocks.items);
    json_decref(tests);
    return score;
}

bool code_run_cell(Sandbox *sandbox, TextSpan source, Buffer *reply) {
    static const char *const remarks[] = {[ENDED_WELL] = "The program printed nothing.",
                                          [ENDED_BADLY] = "The program failed.",
                                          [ENDED_OUT_OF_TIME] = "The program ran out of time.",
                                          [ENDED_TOO_MUCH_OUTPUT] = "The program printed too much."};
    Program program = {PROGRAM_CELL, source, .deadline = sandbox_deadline(sandbox)};
    Execution execution;
    Error error;
    bool started = sandbox_run(sandbox, &program, &execution, &error);
    if (started) {
        size_t printed = execution.output.size + execution.errors.size;
        buffer_append(reply, buffer_text(&execution.output), execution.output.size);
        buffer_append(reply, buffer_text(&execution.errors), execution.errors.size);
        bool is_explained = execution.ending == ENDED_WELL
                                ? printed > 0
                                : execution.ending == ENDED_BADLY && execution.errors.size > 0;
        if (!is_explained)
            buffer_format(reply, "%s%s", printed && reply->data[reply->size - 1] != '\n' ? "\n" : "",
                          remarks[execution.ending]);
    } else {
        buffer_format(reply, "the sandbox failed: %s", error.message);
    }
    bool ok = started && execution.ending == ENDED_WELL;
    execution_free(&execution);
    return ok;
}
