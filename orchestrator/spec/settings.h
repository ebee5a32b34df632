// The one description of every setting. Reading, writing, freeing, the check on resume and the reference
// page all walk these tables.
#pragma once

#include "orchestrator/spec/job.h"

// Each names the C type of its field.
typedef enum {
    SETTING_COUNT,     // int32_t
    SETTING_SEED,      // uint64_t
    SETTING_REAL,      // double
    SETTING_FLAG,      // bool
    SETTING_SWITCH,    // int32_t: 0, setting_true or JOB_AUTO; with a `max`, any count up to it too
    SETTING_CHOICE,    // an enum
    SETTING_TEXT,      // char *
    SETTING_PATH,      // char *
    SETTING_TEXTS,     // TextList
    SETTING_MAPPING,   // json_t *
    SETTING_MODEL,     // JobModel
    SETTING_RECORDS,   // RecordList, of rewards or tools
    SETTING_PLACEMENT, // JobPlacement
    SETTING_COUNTS,    // IntegerList
    SETTING_CHOICES,   // IntegerList of an enum's values
    SETTING_LOCATION,  // char *: a path or a URL
    SETTING_SETS,      // SetList
    SETTING_NODE,      // no field: the caller reads it from the document
} SettingType;

typedef struct SettingTable SettingTable;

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
    const SettingTable *items;  // of a list of records
    uint32_t only;              // in a reward or a tool: a bit for each type that takes the key; 0 is all
    uint32_t needed;            // and for each type that requires it
} Setting;

struct SettingTable {
    const Setting *rows;
    size_t count;
    size_t record_bytes; // of one that is an item of a list
    const char *noun;    // for such an item
};

// Any list of records, such as a RewardList or a SetList.
typedef struct __attribute__((may_alias)) {
    char *items;
    int32_t count;
} RecordList;

// Of a Job, a RewardSpec, a ToolSpec, a JobSet and a JobPool.
extern const SettingTable job_settings, reward_settings, tool_settings, set_settings, pool_settings;

// Whether a reward or a tool takes the key. Each begins with its type, which is its table's first row.
static inline bool setting_applies(const Setting *setting, const void *record) {
    return !setting->only || (setting->only >> *(const int32_t *)record & 1);
}

// What a switch holds for `true`.
static inline int32_t setting_true(const Setting *setting) {
    return setting->max > 0 ? (int32_t)setting->max : 1;
}
