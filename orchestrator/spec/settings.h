// The one description of every setting. Reading, writing, freeing, the check on resume and the reference
// page all walk these tables.
#pragma once

#include "orchestrator/spec/job.h"
#include "orchestrator/spec/node.h"

// Each names the C type of its field.
typedef enum {
    SETTING_COUNT,     // int32_t
    SETTING_SEED,      // uint64_t
    SETTING_REAL,      // double
    SETTING_FLAG,      // bool
    SETTING_SWITCH,    // int32_t: false, true or JOB_AUTO
    SETTING_CHOICE,    // an enum
    SETTING_TEXT,      // char *
    SETTING_PATH,      // char *
    SETTING_TEXTS,     // TextList
    SETTING_MAPPING,   // json_t *
    SETTING_MODEL,     // JobModel
    SETTING_REWARDS,   // RewardList
    SETTING_TOOLS,     // ToolList
    SETTING_PLACEMENT, // JobPlacement
    SETTING_COUNTS,    // IntegerList
    SETTING_CHOICES,   // IntegerList of an enum's values
    SETTING_LOCATION,  // char *: a path or a URL
    SETTING_SETS,      // SetList
} SettingType;

typedef struct {
    const char *key; // dotted
    size_t offset;
    SettingType type;
    const char *fallback; // the default, as YAML; NULL leaves the field zero
    const char *help;
    bool fixed; // a change is refused on resume

    double min, max;            // of a number; a max of 0 is no limit
    bool above_min, below_max;  // the bound itself is out of range
    const char *word;           // of a count: stands for -1
    const char *const *choices; // of a choice; NULL ends the list
    uint32_t only;              // in a reward or a tool: a bit for each type that takes the key; 0 is all
    uint32_t needed;            // and for each type that requires it
} Setting;

typedef struct {
    const Setting *rows;
    size_t count;
} SettingTable;

// Of a Job, a RewardSpec and a JobPool.
extern const SettingTable job_settings, reward_settings, pool_settings;
extern const SettingTable set_settings; // of a JobSet

extern const SettingTable tool_settings; // of a ToolSpec

// Fills the zeroed `record` from `map` and the defaults. Paths from a file start at `folder`. Also after a
// failure, the record is for settings_free.
bool settings_read(const SettingTable *table, void *record, const Node *map, const char *folder,
                   Error *error);
// Refuses a key that the table lacks, and suggests the nearest.
bool settings_check_keys(const SettingTable *table, const Node *map, Error *error);
void settings_free(const SettingTable *table, void *record);

// Whether a reward or a tool takes the key. Each begins with its type, which is its table's first row.
static inline bool setting_applies(const Setting *setting, const void *record) {
    return !setting->only || (setting->only >> *(const int32_t *)record & 1);
}

// One setting's value, or all of them nested as in a file. The caller releases these.
json_t *setting_to_json(const Setting *setting, const void *record);
json_t *settings_to_json(const SettingTable *table, const void *record);
// The value of a dotted key among those, or NULL.
json_t *settings_find(json_t *settings, const char *dotted_key);

// Appends what the setting may be, as in "a number above 0".
void setting_describe(const Setting *setting, Buffer *out);
