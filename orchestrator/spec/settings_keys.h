// Unknown keys, and the known ones that were probably meant.
#pragma once

#include "orchestrator/spec/node.h"
#include "orchestrator/spec/settings.h"

// Refuses a key that the table lacks, and suggests the nearest.
bool settings_check_keys(const SettingTable *table, const Node *map, Error *error);
