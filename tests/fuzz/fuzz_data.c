// Data files, and the prompts that their rows give. Parts: the file, and a prompt template.
#include "tests/fuzz/fuzz.h"
#include "text/data/json_parse.h"
#include "text/dataset.h"
#include "text/prompt_bound.h"

#include <string.h>

static const char TEMPLATE[] = "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}"
                               "[{{ m.role }}]{{ m.content }}<|endoftext|>\n{% endfor %}"
                               "{% if add_generation_prompt %}[assistant]{% endif %}";

static Tokenizer *tokenizer;
static ChatTemplate *chat;

static void load_model(void) {
    Error error;
    fuzz_write("chat_template.jinja", (FuzzBytes){TEMPLATE, strlen(TEMPLATE)});
    tokenizer = tokenizer_builtin(NULL, &error);
    REQUIRE(tokenizer && chat_template_load(&chat, fuzz_folder(), &error) && chat);
}

// Whatever Jansson reads has the same value here, and checking alone ends where building does.
static void compare_with_jansson(FuzzBytes bytes) {
    Stretch built = {bytes.data, bytes.data + bytes.size}, checked = built;
    json_t *ours = NULL;
    Error error;
    REQUIRE(json_parse(&built, NULL, &ours, &error) == json_parse(&checked, NULL, NULL, &error));
    REQUIRE(built.at == checked.at);
    json_t *theirs = json_loadb(bytes.data, bytes.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    // Jansson passes over a NUL that follows a number or a word.
    REQUIRE(!theirs || memchr(bytes.data, '\0', bytes.size) || json_equal(ours, theirs));
    json_decref(ours);
    json_decref(theirs);
}

// A row that has a bound must build, within it, also from only the columns that the format names.
static void build(const json_t *row, const json_t *part, const PromptFormat *format) {
    PromptBounder bounder = {tokenizer, chat};
    int32_t bound = prompt_bound(&bounder, part, format);
    Prompt prompt;
    Error error;
    if (prompt_build(&prompt, row, format, tokenizer, chat, &error)) {
        const TokenList *completion = &prompt.completion_ids;
        REQUIRE(prompt.ids.count > 0 && prompt.ids.count <= (size_t)bound);
        size_t end = tokenizer_count_before_spaces(tokenizer, completion->items, completion->count);
        REQUIRE(!format->completion_key || completion->items[end - 1] == tokenizer_eos(tokenizer));
        prompt_free(&prompt);
    } else if (bound != PROMPT_UNBOUNDED) {
        fatal("a row with a bound does not build: %s", error.message);
    }
}

static void read_rows(const Dataset *dataset, const char *template, const char *const *keys) {
    const PromptFormat formats[] = {
        {"prompt", "answer"},
        {"prompt", .system = "Be brief.", .template = *template ? template : NULL},
        {"prompt", .completion_key = "completion"},
        {"prompt", .completion_key = "prompt"}};
    RowReader reader = dataset_reader(dataset, keys);
    for (int64_t i = 0; i < dataset_count(dataset) && i < 16; i++) {
        Error error;
        json_t *row = dataset_row(dataset, i, &error), *part = row_reader_at(&reader, i, &error);
        REQUIRE(json_is_object(row) && json_is_object(part));
        for (size_t f = 0; f < LENGTH(formats); f++)
            build(row, part, &formats[f]);
        json_decref(row);
        json_decref(part);
    }
    row_reader_free(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!tokenizer)
        load_model();
    FuzzBytes rest = fuzz_bytes(data, size), file = fuzz_part(&rest);
    compare_with_jansson(file);
    char *template = fuzz_text(rest);
    RowKeys keys = {0};
    row_keys_add_template(&keys, template);
    static const char *const columns[] = {"prompt", "answer", "tools", ROW_GROUND_TRUTH_KEY};
    for (size_t i = 0; i < LENGTH(columns); i++)
        row_keys_add(&keys, columns[i]);
    const char *path = fuzz_write("rows", file);
    static const char *const labels[] = {"rows.csv", "rows.tsv", "rows.json"};
    for (size_t i = 0; i < LENGTH(labels); i++) {
        Error error;
        Dataset *dataset =
            dataset_open_with(path, (DatasetHints){labels[i], (const char *const *)keys.items}, &error);
        if (dataset)
            read_rows(dataset, template, (const char *const *)keys.items);
        dataset_close(dataset);
    }
    row_keys_free(&keys);
    free(template);
    return 0;
}
