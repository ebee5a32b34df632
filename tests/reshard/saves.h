// Saves and loads of two trained parts, in the folder "checkpoints" of a fresh current folder. The values
// depend on the step, the part and the set.
#pragma once

#include "reshard/checkpoint/snapshot.h"
#include "reshard/checkpoint/store.h"

#define STORE "checkpoints"

extern ParamTable policy_table, adapter_table;

void saves_set_up(void);
void saves_tear_down(void);

// Takes the steps of a job's save, with the members one after another. Their files are written from
// snapshots, or for odd members at once.
bool save_step(int64_t step, int32_t keep, Mesh mesh, Error *error);
// All members must agree, and after a success hold the step's values.
bool load_step(const StoredCheckpoint *checkpoint, Mesh mesh, Error *error);
// The listed steps, as in "10 9", each of which must load. The caller frees the text.
char *whole_steps(Mesh mesh);

static inline Mesh replicas(int32_t count) {
    return (Mesh){.tp = 1, .dp = count, .partitioned = true};
}
