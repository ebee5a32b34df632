// Where a model comes from: a Hugging Face folder, a hub name, or a config with random weights.
#pragma once

#include "base/memory.h"
#include "model/files/tensor_files.h"
#include "model/lora.h"

enum { MODEL_LOAD_SCRATCH = 64 << 20 };

typedef struct {
    ModelConfig config;
    ParamTable table;
    json_t *config_json;
    char *folder; // where the tokenizer lies too; NULL for an inline config
    bool random;
    bool has_new_head; // which its files lack, and which starts at 0
    Dtype dtype;       // of most stored weights; when random, the config's, or fp32
    VECTOR(int32_t) eos_ids;
    // A hash of the architecture, the tensors' formats and samples of their bytes. It does not depend
    // on where the model lies, or on how it is split into files.
    uint64_t fingerprint;
    TensorFiles weights; // none when random
    Lora lora;
    ParamTable adapters; // empty where the rank is 0
} ModelSource;

// Both check all that loading relies on, and leave nothing to close when they fail.
bool model_source_open(ModelSource *source, const char *name_or_folder, bool random_weights, Error *error);
bool model_source_from_config(ModelSource *source, const json_t *config, Error *error);
void model_source_close(ModelSource *source);

// Gives a language model a value head in place of its own. A sequence classifier stays as it is.
void model_source_add_value_head(ModelSource *source);

// Freezes the weights, and gives them adapters. A rank of 0 changes nothing.
void model_source_add_adapters(ModelSource *source, Lora lora);

static inline const ParamTable *model_source_trained(const ModelSource *source) {
    return source->lora.rank > 0 ? &source->adapters : &source->table;
}

// Fills this member's boxes, which are fp32 or the device's operand type. Random weights depend on
// `seed` and on no layout. `scratch` is MODEL_LOAD_SCRATCH bytes of device memory, which only random
// weights narrower than fp32 need. A file that can no longer be read is fatal.
void model_source_load(const ModelSource *source, Shards *into, uint64_t seed, void *scratch);
