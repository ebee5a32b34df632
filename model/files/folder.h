// The names in a Hugging Face model folder.
#pragma once

#include "base/dtype.h"
#include "base/files.h"

#define CONFIG_FILE "config.json"
#define GENERATION_FILE "generation_config.json"
#define WEIGHTS_STEM "model"
#define WEIGHTS_FILE WEIGHTS_STEM ".safetensors"
#define WEIGHTS_INDEX WEIGHTS_FILE ".index.json"
#define TEMPLATES_FOLDER "additional_chat_templates"
#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define ADAPTER_STEM "adapter_model"
#define ADAPTER_FILE ADAPTER_STEM ".safetensors"

// What goes with the config and the weights, where a model has it.
static const char *const COMPANION_FILES[] = {GENERATION_FILE,
                                              "tokenizer.json",
                                              "tokenizer_config.json",
                                              "special_tokens_map.json",
                                              "added_tokens.json",
                                              "vocab.json",
                                              "merges.txt",
                                              "chat_template.jinja",
                                              "chat_template.json",
                                              (TEMPLATES_FOLDER "/tool_use.jinja")};

// As a config spells them.
static const char *const CONFIG_DTYPES[] = {
    [DTYPE_F32] = "float32", [DTYPE_BF16] = "bfloat16", [DTYPE_F16] = "float16"};

static inline bool folder_holds_weights(const char *folder) {
    return folder_holds(folder, WEIGHTS_FILE) || folder_holds(folder, WEIGHTS_INDEX);
}
