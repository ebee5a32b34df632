// Writes a model as a Hugging Face folder.
#pragma once

#include "model/files/source.h"

// Collective, with the same result on all members. `master` is fp32. The folder appears whole or not
// at all, and replaces an older one only then. Before that, member 0 calls `add_files`, unless it is
// NULL, with the folder in the making. Where `master` is NULL, `add_files` writes the weights.
bool model_export(const ModelSource *source, const Shards *master, Group *group, Dtype dtype,
                  const char *folder, bool (*add_files)(void *context, const char *folder, Error *error),
                  void *context, Error *error);

// Refuses a `folder` that model_export will not replace: the source's own, or one that holds something
// other than a model. A job can so find out before it trains.
bool model_export_check(const ModelSource *source, const char *folder, Error *error);

// Refuses a `folder` that holds anything that no export writes, which replacing it would lose.
bool model_export_check_contents(const char *folder, Error *error);
