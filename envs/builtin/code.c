#include "envs/builtin/code.h"

#include "base/log.h"
#include "base/memory.h"

#include <math.h>
#include <strings.h>

#define FENCE "```"

// Those of MBPP, of sets in general, of HumanEval, of APPS, and of verl.
static const char *const TEST_KEYS[] = {"test_list", "tests", "test", "input_output",
                                        "reward_model.ground_truth"};

static bool names_python(TextSpan language) {
    return span_size(language) >= 2 && strncasecmp(language.start, "py", 2) == 0;
}

TextSpan code_find(TextSpan completion) {
    TextSpan found = completion, rest = completion;
    bool found_named = false;
    for (const char *open; (open = span_find(rest, FENCE));) {
        rest.start = open + strlen(FENCE);
        TextSpan language = span_trim(span_take_line(&rest));
        if (span_find(language, FENCE)) // within a sentence
            continue;
        const char *close = span_find(rest, FENCE);
        // A block without a language is often the output of the one before it.
        if (names_python(language) || (span_size(language) == 0 && !found_named))
            found = (TextSpan){rest.start, close ? close : rest.end};
        found_named |= names_python(language);
        rest.start = close ? close + strlen(FENCE) : rest.end;
    }
    return found;
}

static bool is_list_of_texts(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return false;
    return json_array_size(list) > 0;
}

static bool is_cases(const json_t *tests) {
    const json_t *inputs = json_object_get(tests, "inputs"), *outputs = json_object_get(tests, "outputs");
    return is_list_of_texts(inputs) && is_list_of_texts(outputs) &&
           json_array_size(inputs) == json_array_size(outputs) &&
           json_string_length(json_object_get(tests, "fn_name")) == 0;
}

static void append_line(Buffer *out, const json_t *text) {
    if (json_is_string(text))
        buffer_format(out, "%s\n", json_string_value(text));
}

// NULL for statements that check nothing, since every program would pass those.
static json_t *join_statements(const json_t *row, const json_t *tests) {
    Buffer text = {0};
    append_line(&text, json_object_get(row, "test_setup_code"));
    size_t setup = text.size;
    append_line(&text, tests);
    for (size_t i = 0; i < json_array_size(tests); i++)
        append_line(&text, json_array_get(tests, i));
    TextSpan own = span_of(buffer_text(&text) + setup, text.size - setup);
    bool checks = span_find(own, "assert") || span_find(own, "raise");
    const char *entry_point = json_string_value(json_object_get(row, "entry_point"));
    if (span_find(own, "def check(candidate") && !span_find(own, "\ncheck(")) {
        checks &= entry_point != NULL;
        buffer_format(&text, "check(%s)\n", entry_point ? entry_point : "");
    }
    json_t *joined = checks ? json_stringn_nocheck(text.data, text.size) : NULL;
    buffer_free(&text);
    return joined;
}

json_t *code_read_tests(const json_t *row, const char *key, Error *error) {
    for (size_t i = 0; !key && i < LENGTH(TEST_KEYS); i++)
        if (row_field(row, TEST_KEYS[i], NULL))
            key = TEST_KEYS[i];
    json_t *given = row_field(row, key ? key : TEST_KEYS[0], error);
    if (!given) {
        error_prepend(error, "a code reward needs tests, whose column `tests_key` names");
        return NULL;
    }
    // Many sets hold their tests as JSON within a text.
    json_t *parsed =
        json_is_string(given) ? json_loads(json_string_value(given), JSON_DECODE_ANY, NULL) : NULL;
    json_t *tests = parsed ? parsed : given, *read = NULL;
    if (is_cases(tests))
        read = json_incref(tests);
    else if (json_is_string(tests) || is_list_of_texts(tests))
        read = join_statements(row, tests);
    json_decref(parsed);
    if (!read)
        error_format(
            error,
            "\"%s\" must hold Python that asserts, a list of such texts, or equally long lists of texts "
            "named inputs and outputs, without fn_name",
            key);
    return read;
}

void code_add_keys(RowKeys *keys, const char *key) {
    row_keys_add(keys, key);
    for (size_t i = 0; !key && i < LENGTH(TEST_KEYS); i++)
        row_keys_add(keys, TEST_KEYS[i]);
    row_keys_add(keys, "test_setup_code");
    row_keys_add(keys, "entry_point");
}

static TextSpan take_word(TextSpan *text) {
    span_skip_spaces(text);
    TextSpan word = {text->start, text->start};
    while (word.end < text->end && !isspace((unsigned char)*word.end))
        word.end++;
    text->start = word.end;
    return word;
}

static bool same_words(TextSpan a, TextSpan b) {
    for (;;) {
        TextSpan left = take_word(&a), right = take_word(&b);
        if (span_size(left) != span_size(right) || memcmp(left.start, right.start, span_size(left)) != 0)
            return false;
        if (span_size(left) == 0)
            return true;
    }
}

// `output` is what the program must print, or NULL.
static double score_run(Sandbox *sandbox, const Program *program, const json_t *output) {
    Execution execution;
    Error error;
    double score = NAN;
    if (sandbox_run(sandbox, program, &execution, &error))
        score = execution.ending == ENDED_WELL &&
                (!output ||
                 same_words(span_of(execution.output.data, execution.output.size), span_of_json(output)));
    else
        log_warning("the sandbox failed: %s", error.message);
    execution_free(&execution);
    return score;
}

double code_score(Sandbox *sandbox, TextSpan source, const json_t *tests) {
    Program program = {PROGRAM_TESTED, source, .tests = json_string_value(tests),
                       .deadline = sandbox_deadline(sandbox)};
    if (program.tests)
        return score_run(sandbox, &program, NULL);
    const json_t *inputs = json_object_get(tests, "inputs"), *outputs = json_object_get(tests, "outputs");
    program.kind = PROGRAM_SCRIPT;
    double score = 1;
    for (size_t i = 0; score == 1 && i < json_array_size(inputs); i++) {
        program.input = span_of_json(json_array_get(inputs, i));
        score = score_run(sandbox, &program, json_array_get(outputs, i));
    }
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
