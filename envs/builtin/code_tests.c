#include "envs/builtin/code_tests.h"

#include "envs/builtin/packed_text.h"
#include "text/data/python_json.h"

#include <strings.h>

// The first of these that a row has. Those that stand together are parts of one list.
static const char *const TEST_KEYS[][3] = {
    {"test_list"}, // MBPP
    {"tests"},
    {"test"},         // HumanEval
    {"input_output"}, // APPS, TACO
    {ROW_GROUND_TRUTH_KEY},
    {"verification_info"}, // open-r1
    {"test_cases"},
    {"unit_tests"},
    {"public_test_cases", "private_test_cases"},          // LiveCodeBench
    {"public_tests", "private_tests", "generated_tests"}, // CodeContests
};
static const char *const OTHER_KEYS[] = {"test_imports",       "test_setup_code", "entry_point", "fn_name",
                                         "metadata.func_name", "input_file",      "output_file"};

typedef struct {
    Buffer statements;
    json_t *inputs, *outputs;
    json_t *function;    // its name, or NULL
    bool wants_function; // a case says that it is a call
    bool is_bare;        // no output is alone in a list for form's sake
    bool is_exact;       // they were JSON within a text, whose integers are kept at any size
} Tests;

// A number, or a word such as `true`. It is empty before anything else.
static TextSpan take_bare_value(TextSpan *text) {
    TextSpan taken = {text->start, text->start};
    while (isalnum(span_peek(*text, 0)) || is_one_of(span_peek(*text, 0), "+-."))
        taken.end = ++text->start;
    return taken;
}

// A json_t holds no integer beyond 64 bits and no infinity, so each becomes {"\u0001": "its text"}.
static void append_keeping_numbers(TextSpan json, Buffer *out) {
    while (span_size(json) > 0) {
        const char *start = json.start;
        TextSpan word = take_bare_value(&json);
        if (span_size(word) > 18 || span_find(word, "Infinity") || span_is(word, "NaN")) {
            buffer_format(out, "{\"\\u0001\":\"%.*s\"}", (int)span_size(word), word.start);
            continue;
        }
        if (span_size(word) == 0 && *json.start++ == '"')
            while (span_size(json) > 0 && *json.start++ != '"')
                json.start += json.start[-1] == '\\' && span_size(json) > 0;
        buffer_append(out, start, (size_t)(json.start - start));
    }
}

// NULL unless the text is JSON.
static json_t *parse_json(TextSpan text) {
    return python_json_load((Stretch){text.start, text.end}, &(Error){0});
}

static bool is_json(TextSpan text) {
    json_t *value = parse_json(text);
    bool is_one = value != NULL;
    json_decref(value);
    return is_one;
}

// Many sets hold JSON within a text. The caller releases the result.
static json_t *unwrap(const json_t *value) {
    json_t *parsed = json_is_string(value) ? parse_json(span_of_json(value)) : NULL;
    if (!parsed)
        return json_incref((json_t *)value);
    Buffer exact = {0};
    append_keeping_numbers(span_of_json(value), &exact);
    if (exact.size != json_string_length(value)) {
        json_decref(parsed);
        parsed = parse_json(span_of(exact.data, exact.size));
    }
    buffer_free(&exact);
    return parsed;
}

// Joined sets leave the columns of the others null or empty.
static bool is_given(const json_t *value) {
    return value && !json_is_null(value) && !(json_is_string(value) && json_string_length(value) == 0) &&
           !(json_is_array(value) && json_array_size(value) == 0);
}

static json_t *either_member(const json_t *object, const char *name, const char *other) {
    json_t *value = json_object_get(object, name);
    return value && !json_is_null(value) ? value : json_object_get(object, other);
}

// A text, or each text of a list, as a line. False if it holds anything else.
static bool append_lines(Buffer *out, const json_t *lines) {
    for (size_t i = 0; i < (json_is_array(lines) ? json_array_size(lines) : 1); i++) {
        const json_t *line = json_is_array(lines) ? json_array_get(lines, i) : lines;
        if (!json_is_string(line))
            return false;
        buffer_append(out, json_string_value(line), json_string_length(line));
        buffer_append_text(out, "\n");
    }
    return true;
}

static void note_function(Tests *tests, const json_t *holder) {
    json_t *metadata = unwrap(json_object_get(holder, "metadata"));
    json_t *name = json_object_get(holder, "fn_name");
    if (json_string_length(name) == 0)
        name = json_object_get(metadata, "func_name");
    if (!tests->function && json_string_length(name) > 0)
        tests->function = json_incref(name);
    json_decref(metadata);
}

static bool add_case(Tests *tests, const json_t *item, Error *error) {
    json_t *input = either_member(item, "input", "stdin"), *output = either_member(item, "stdout", "output");
    if (!input || !output)
        return error_set(error, "a case needs an `input` and an `output`");
    TextSpan type = span_of_json(either_member(item, "type", "testtype"));
    tests->wants_function |= span_eat(&(TextSpan){type.start, type.end}, "function");
    tests->is_bare |= span_is(type, "functional");
    note_function(tests, item);
    json_array_append(tests->inputs, input);
    json_array_append(tests->outputs, output);
    return true;
}

static bool add_tests(Tests *tests, const json_t *given, Error *error);

static bool add_object(Tests *tests, const json_t *object, Error *error) {
    const char *language = json_string_value(json_object_get(object, "language"));
    if (language && *language && strncasecmp(language, "py", 2) != 0)
        return error_set(error, "they are for %.40s, and the code reward runs Python", language);
    note_function(tests, object);
    const json_t *inner = either_member(object, "test_cases", "assert_case");
    if (is_given(inner))
        return add_tests(tests, inner, error);
    json_t *inputs = either_member(object, "inputs", "input"),
           *outputs = either_member(object, "outputs", "output");
    if (!json_is_array(inputs) || !json_is_array(outputs) ||
        json_array_size(inputs) != json_array_size(outputs))
        return error_set(error, "it needs `test_cases`, or equally long lists of `inputs` and `outputs`");
    json_array_extend(tests->inputs, inputs);
    json_array_extend(tests->outputs, outputs);
    return true;
}

static bool add_tests(Tests *tests, const json_t *given, Error *error) {
    json_t *unpacked = packed_text_read(span_of_json(given)), *value = unwrap(unpacked ? unpacked : given);
    json_decref(unpacked);
    tests->is_exact |= json_is_string(given);
    bool ok = true;
    if (json_is_object(value))
        ok = add_object(tests, value, error);
    else if (json_is_object(json_array_get(value, 0)))
        for (size_t i = 0; ok && i < json_array_size(value); i++)
            ok = add_case(tests, json_array_get(value, i), error);
    else
        ok =
            append_lines(&tests->statements, value) ||
            error_set(error, "it must hold Python that asserts, a list of such texts, or inputs and outputs");
    json_decref(value);
    return ok;
}

static json_t *finish_statements(const Tests *tests, const json_t *row, Error *error) {
    TextSpan own = span_of(tests->statements.data, tests->statements.size);
    const json_t *entry = json_object_get(row, "entry_point");
    bool awaits_entry = (span_find(own, "def check(candidate") || (entry && span_find(own, "def check("))) &&
                        !span_find(own, "\ncheck(");
    // Every program would pass tests that check nothing.
    if (!span_find(own, "assert") && !span_find(own, "raise") && !span_find(own, "pytest.fail"))
        error_format(error, "it must hold Python that asserts, a list of such texts, or inputs and outputs");
    else if (memchr(own.start, 0, span_size(own)))
        error_format(error, "they hold a NUL character");
    else if (awaits_entry && json_string_length(entry) == 0)
        error_format(error, "their function `check` needs the row to have an `entry_point`");
    else {
        Buffer text = {0};
        append_lines(&text, json_object_get(row, "test_imports"));
        append_lines(&text, json_object_get(row, "test_setup_code"));
        buffer_append(&text, own.start, span_size(own));
        if (awaits_entry)
            buffer_format(&text, "check(%s)\n", json_string_value(entry));
        json_t *read = json_pack("{s:o, s:s*}", "statements", json_stringn_nocheck(text.data, text.size),
                                 "entry", json_string_value(entry));
        buffer_free(&text);
        return read;
    }
    return NULL;
}

static bool is_json_lines(TextSpan text) {
    while (span_size(text) > 0) {
        TextSpan line = span_trim(span_take_line(&text));
        if (span_size(line) > 0 && !is_json(line))
            return false;
    }
    return true;
}

static bool check_call(const json_t *input, const json_t *output, Error *error) {
    if (json_is_array(input))
        return true;
    if (!json_is_string(input) || !is_json_lines(span_of_json(input)))
        return error_set(error,
                         "its input must be a list of arguments, or a text with the JSON of one a line");
    return !json_is_string(output) || is_json(span_of_json(output)) ||
           error_set(error, "its output must be JSON, as its input is");
}

// APPS has some as lists of lines.
static bool make_text(json_t *list, size_t index, Error *error) {
    if (json_is_string(json_array_get(list, index)))
        return true;
    Buffer text = {0};
    bool ok = append_lines(&text, json_array_get(list, index));
    json_array_set_new(list, index, json_stringn_nocheck(buffer_text(&text), text.size));
    buffer_free(&text);
    return ok ||
           error_set(error, "without a `fn_name`, its input and output must be texts or lists of lines");
}

static json_t *finish_cases(Tests *tests, const json_t *row, Error *error) {
    note_function(tests, row);
    bool ok = tests->statements.size == 0 ||
              error_set(error, "a part of them is no list of cases, or unpacks to over 256 MiB");
    ok = ok && (tests->function || !tests->wants_function || error_set(error, "calls need a `fn_name`"));
    ok = ok &&
         (!(is_given(json_object_get(row, "input_file")) || is_given(json_object_get(row, "output_file"))) ||
          error_set(error, "they go through files, and not through standard input and output"));
    for (size_t i = 0; ok && i < json_array_size(tests->inputs); i++) {
        ok = tests->function
                 ? check_call(json_array_get(tests->inputs, i), json_array_get(tests->outputs, i), error)
                 : make_text(tests->inputs, i, error) && make_text(tests->outputs, i, error);
        if (!ok)
            error_prepend(error, "case %zu", i + 1);
    }
    return ok ? json_pack("{s:O, s:O, s:O*, s:b, s:b}", "inputs", tests->inputs, "outputs", tests->outputs,
                          "function", tests->function, "is_bare", tests->is_bare, "is_exact", tests->is_exact)
              : NULL;
}

// The first key of `keys` that the row has a value for, or NULL.
static const char *first_given(const json_t *row, const char *const keys[3]) {
    for (size_t i = 0; i < 3 && keys[i]; i++)
        if (is_given(row_field(row, keys[i], NULL)))
            return keys[i];
    return NULL;
}

static json_t *read_columns(const json_t *row, const char *const keys[3], Error *error) {
    Tests tests = {.inputs = json_array(), .outputs = json_array()};
    bool ok = true;
    for (size_t i = 0; ok && i < 3 && keys[i]; i++) {
        const json_t *given = row_field(row, keys[i], NULL);
        ok = !is_given(given) || add_tests(&tests, given, error);
    }
    json_t *read = !ok                                 ? NULL
                   : json_array_size(tests.inputs) > 0 ? finish_cases(&tests, row, error)
                                                       : finish_statements(&tests, row, error);
    if (!read)
        error_prepend(error, "cannot run the tests in \"%s\"", first_given(row, keys));
    buffer_free(&tests.statements);
    json_decref(tests.inputs);
    json_decref(tests.outputs);
    json_decref(tests.function);
    return read;
}

json_t *code_read_tests(const json_t *row, const char *key, Error *error) {
    const char *const named[3] = {key}, *const *keys = named;
    for (size_t i = 0; !key && i < LENGTH(TEST_KEYS) && !first_given(row, keys); i++)
        keys = TEST_KEYS[i];
    if (first_given(row, keys))
        return read_columns(row, keys, error);
    if (row_field(row, key ? key : TEST_KEYS[0][0], error))
        error_format(error, "the row's are empty");
    error_prepend(error, "a code reward needs tests, whose column `tests_key` names");
    return NULL;
}

void code_add_keys(RowKeys *keys, const char *key) {
    row_keys_add(keys, key);
    for (size_t i = 0; !key && i < LENGTH(TEST_KEYS); i++)
        for (size_t part = 0; part < LENGTH(TEST_KEYS[i]); part++)
            row_keys_add(keys, TEST_KEYS[i][part]);
    for (size_t i = 0; i < LENGTH(OTHER_KEYS); i++)
        row_keys_add(keys, OTHER_KEYS[i]);
}
