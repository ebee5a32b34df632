// Writes a model as a Hugging Face folder.
#pragma once

#include "model/files/source.h"

// Collective, with the same result on all members. `master` is fp32. The folder appears whole or not
// at all, and replaces an older one only then. Before that, member 0 calls `add_files`, unless it is
// NULL, with the folder in the making.
bool model_export(const ModelSource *source, const Shards *master, Group *group, Dtype dtype,
                  const char *folder, bool (*add_files)(void *context, const char *folder, Error *error),
                  void *context, Error *error);
