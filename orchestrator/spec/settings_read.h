// From YAML to the fields of a record.
#pragma once

#include "orchestrator/spec/node.h"
#include "orchestrator/spec/settings.h"

// Fills the zeroed `record` from `map` and the defaults, and refuses unknown keys. Paths from a file start at
// `folder`. Also after a failure, the record is for settings_free.
bool settings_read(const SettingTable *table, void *record, const Node *map, const char *folder,
                   Error *error);
void settings_free(const SettingTable *table, void *record);
