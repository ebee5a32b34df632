// From the fields of a record to JSON values, which can be compared and written.
#pragma once

#include "orchestrator/spec/settings.h"

// One setting's value, or all of them nested as in a file. The caller releases these.
json_t *setting_to_json(const Setting *setting, const void *record);
json_t *settings_to_json(const SettingTable *table, const void *record);
// The value of a dotted key among those, or NULL.
json_t *settings_find(json_t *settings, const char *dotted_key);
