// Where a model comes from: a Hugging Face folder, a hub name, or a config with random weights.
#pragma once

#include "base/hashed_file.h"
#include "base/memory.h"
#include "model/files/tensor_files.h"
#include "model/lora.h"

enum { MODEL_LOAD_SCRATCH = 64 << 20 };

typedef struct {
    ModelConfig config;
    ParamTable table;
    json_t *config_json;
    char *folder;      // where the tokenizer lies too; NULL for an inline config
    char *name;        // as a run's job gives it; NULL outside a run, and for a critic that has none
    char *pinned_name; // owner/model@commit; NULL unless it is from the hub
    bool random;
    bool has_new_head; // which its files lack, and which starts at 0
    Dtype dtype;       // of most stored weights; when random, the config's, or fp32
    VECTOR(int32_t) eos_ids;
    // A quick hash of the architecture, the tensors' formats and samples of their bytes. It is all that
    // checkpoints of formats 1 and 2 know of a model.
    uint64_t fingerprint;
    // The config, COMPANION_FILES (missing ones too) and then the weights. A run gives them their hashes.
    VECTOR(HashedFile) files;
    TensorFiles weights; // none when random
    Lora lora;
    ParamTable adapters; // empty where the rank is 0
} ModelSource;

// Both check all that loading relies on, and leave nothing to close when they fail.
bool model_source_open(ModelSource *source, const char *name_or_folder, bool random_weights, Error *error);
bool model_source_from_config(ModelSource *source, const json_t *config, Error *error);
void model_source_close(ModelSource *source);

// From now on this process opens weights that have an adapter beside them, as they are. That is for a run
// which has begun on those weights.
void model_source_ignore_adapters(void);

// Refuses weights that have been written to since they were hashed.
bool model_source_check_weights(const ModelSource *source, Error *error);
// Copies those of COMPANION_FILES that the model had when it was opened, with the same check.
bool model_source_copy_companions(const ModelSource *source, const char *folder, Error *error);

// Gives a language model a value head in place of its own. A sequence classifier stays as it is.
void model_source_add_value_head(ModelSource *source);

// Freezes the weights, and gives them adapters. A rank of 0 changes nothing.
void model_source_add_adapters(ModelSource *source, Lora lora);

static inline const ParamTable *model_source_trained(const ModelSource *source) {
    return source->lora.rank > 0 ? &source->adapters : &source->table;
}

// Fills this member's boxes, which are fp32 or the device's operand type. Random weights depend on
// `seed` and on no layout. `scratch` is MODEL_LOAD_SCRATCH bytes of device memory, which only random
// weights narrower than fp32 need. A file that has changed or cannot be read is fatal.
void model_source_load(const ModelSource *source, Shards *into, uint64_t seed, void *scratch);
