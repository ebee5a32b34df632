// Data files, and the prompts that their rows give. Parts: the file, and a prompt template.
#include "tests/fuzz/fuzz.h"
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

// A row that has a bound must build, within it.
static void build(const json_t *row, const PromptFormat *format) {
    int32_t bound = prompt_bound(row, format, tokenizer, chat);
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

static void read_rows(const Dataset *dataset, const char *template) {
    const PromptFormat formats[] = {
        {"prompt", "answer"},
        {"prompt", .system = "Be brief.", .template = *template ? template : NULL},
        {"prompt", .completion_key = "completion"},
        {"prompt", .completion_key = "prompt"}};
    for (int64_t i = 0; i < dataset_count(dataset) && i < 16; i++) {
        Error error;
        json_t *row = dataset_row(dataset, i, &error);
        REQUIRE(!row || json_is_object(row));
        for (size_t f = 0; row && f < LENGTH(formats); f++)
            build(row, &formats[f]);
        json_decref(row);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!tokenizer)
        load_model();
    FuzzBytes rest = fuzz_bytes(data, size), file = fuzz_part(&rest);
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
            read_rows(dataset, template);
        dataset_close(dataset);
    }
    row_keys_free(&keys);
    free(template);
    return 0;
}
