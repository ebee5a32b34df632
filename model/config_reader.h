// Reads the keys of a config.json. It keeps the first complaint, and a key that fails gives its fallback,
// so that reading can go on.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stdint.h>

// Where a family's default in transformers is not Llama's, this comes before a reader's fallback.
typedef struct {
    const char *key;
    double value;
} ConfigDefault;

typedef struct {
    Error *error;
    bool ok;
    const ConfigDefault *defaults; // one with no key ends them
} ConfigReader;

#define REFUSE(reader, ...) ((reader)->ok = (reader)->ok && error_set((reader)->error, __VA_ARGS__))

// A null counts as absent.
const json_t *config_lookup(const json_t *object, const char *key);

int32_t config_size(ConfigReader *reader, const json_t *object, const char *key, int32_t fallback,
                    int32_t limit);
// With a fallback of NAN the key is required.
double config_number(ConfigReader *reader, const json_t *object, const char *key, double fallback);
double config_positive(ConfigReader *reader, const json_t *object, const char *key, double fallback);
bool config_flag(ConfigReader *reader, const json_t *object, const char *key, bool fallback);
const char *config_text(ConfigReader *reader, const json_t *object, const char *key, const char *fallback);
// The family's default, or else the fallback.
double config_default(const ConfigReader *reader, const char *key, double fallback);
