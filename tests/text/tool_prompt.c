// tool_prompt FOLDER DATA FORMAT prints one JSON line for each row of DATA: its prompt, or its error.
// FORMAT is a PromptFormat as a JSON object.
#include "base/json_values.h"
#include "text/dataset.h"
#include "text/prompt.h"

#include <stdio.h>

static PromptFormat read_format(const json_t *object) {
    return (PromptFormat){.prompt_key = json_string_value(json_object_get(object, "prompt_key")),
                          .answer_key = json_string_value(json_object_get(object, "answer_key")),
                          .system = json_string_value(json_object_get(object, "system")),
                          .template = json_string_value(json_object_get(object, "template")),
                          .chat = json_is_true(json_object_get(object, "chat")),
                          .template_variables = json_object_get(object, "template_variables"),
                          .tools = json_object_get(object, "tools"),
                          .completion_key = json_string_value(json_object_get(object, "completion_key"))};
}

static json_t *describe(const Prompt *prompt) {
    const TokenList *ids = &prompt->ids, *completion = &prompt->completion_ids;
    return json_pack("{ss so so ss?}", "text", prompt->text, "ids", json_ids(ids->items, (int32_t)ids->count),
                     "completion_ids", json_ids(completion->items, (int32_t)completion->count), "answer",
                     prompt->answer);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    Error error;
    ChatTemplate *chat = NULL;
    Tokenizer *tokenizer = tokenizer_load(argv[1], &error);
    Dataset *dataset = tokenizer ? dataset_open(argv[2], &error) : NULL;
    if (!dataset || !chat_template_load(&chat, argv[1], &error))
        fatal("%s", error.message);
    json_t *settings = json_loads(argv[3], 0, NULL);
    PromptFormat format = read_format(settings);
    for (int64_t i = 0; i < dataset_count(dataset); i++) {
        Prompt prompt = {0};
        json_t *row = dataset_row(dataset, i, &error);
        bool ok = row && prompt_build(&prompt, row, &format, tokenizer, chat, &error);
        json_t *reply = ok ? describe(&prompt) : json_pack("{ss}", "error", error.message);
        json_dumpf(reply, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(reply);
        json_decref(row);
        prompt_free(&prompt);
    }
    json_decref(settings);
    chat_template_free(chat);
    dataset_close(dataset);
    tokenizer_free(tokenizer);
    return EXIT_DONE;
}
