// What a checkpoint says of itself. It holds whole tensors, and knows no layout.
#pragma once

#include "base/memory.h"

#include <jansson.h>

enum { CHECKPOINT_FORMAT = 3 };

#define MANIFEST_FILE "manifest.json"
// The part that format 1 holds alone. Its files bear no prefix.
#define PART_POLICY "policy"

// The sets of tensors that each trained part has, all fp32.
enum { CHECKPOINT_MASTER, CHECKPOINT_FIRST_MOMENT, CHECKPOINT_SECOND_MOMENT, CHECKPOINT_SETS };

typedef struct {
    char name[32];                       // lower-case letters and underscores
    int64_t updates;                     // that the optimizer has applied
    uint64_t checksums[CHECKPOINT_SETS]; // shards_hash, summed over members
} PartRecord;

typedef VECTOR(PartRecord) PartRecords;

// All zeros is an empty one.
typedef struct {
    int64_t step;
    PartRecords parts;
    json_t *inputs; // an object: fingerprints of what the run was made from
    json_t *state;  // an object: the controller's own, which is empty in format 1
} Manifest;

typedef enum { MANIFEST_WHOLE, MANIFEST_DAMAGED, MANIFEST_TOO_NEW } ManifestVerdict;

// Reads any format up to this one. Unless it is whole, `error` says why and there is nothing to free.
ManifestVerdict manifest_read(Manifest *manifest, const char *folder, Error *error);
bool manifest_write(const Manifest *manifest, const char *folder, Error *error);
void manifest_free(Manifest *manifest);

// NULL if there is none of that name.
PartRecord *parts_find(const PartRecords *parts, const char *name);
json_t *parts_to_json(const PartRecords *parts);
// Adds one member's records to those of others, in any order. False if `json` is malformed.
bool parts_add(PartRecords *parts, json_t *json);

// The name of a set's files, without ".safetensors". The caller frees it.
char *part_stem(const char *part, int set);

// 64 bits as 16 hexadecimal digits, since JSON's numbers hold fewer.
json_t *json_hash(uint64_t hash);
