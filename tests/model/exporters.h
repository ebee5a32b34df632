// The members of a layout with their master weights, played in turn by one thread.
#pragma once

#include "model/files/export.h"

typedef VECTOR(Shards) Exporters;

Exporters exporters_create(const ParamTable *table, Mesh mesh,
                           void (*fill)(Shards *master, const void *context), const void *context);
void exporters_free(Exporters *members);

// Takes all stages, as a job does.
bool exporters_export(const Exporters *members, ModelExport export, const char *folder, Error *error);
// Writes only the tensors.
bool exporters_write(const Exporters *members, const TensorSet *set, Error *error);
