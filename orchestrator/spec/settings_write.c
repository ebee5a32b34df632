#include "orchestrator/spec/settings_write.h"

#include <string.h>

static json_t *text_to_json(const char *text) {
    return text ? json_string(text) : json_null();
}

static json_t *mapping_to_json(const json_t *mapping) {
    return mapping ? json_deep_copy(mapping) : json_null();
}

static json_t *texts_to_json(const TextList *texts) {
    json_t *list = json_array();
    for (int32_t i = 0; i < texts->count; i++)
        json_array_append_new(list, json_string(texts->items[i]));
    return list;
}

static json_t *records_to_json(const SettingTable *table, RecordList records) {
    json_t *list = json_array();
    for (int32_t i = 0; i < records.count; i++)
        json_array_append_new(list, settings_to_json(table, records.items + (size_t)i * table->record_bytes));
    return list;
}

static json_t *set_to_json(const JobSet *set) {
    json_t *given = json_object();
    for (size_t i = 0; i < set_settings.count; i++) {
        json_t *value = setting_to_json(&set_settings.rows[i], set);
        if (json_is_string(value) || json_number_value(value) > 0)
            json_object_set(given, set_settings.rows[i].key, value);
        json_decref(value);
    }
    return given;
}

// One set with nothing but a path is written as that path.
static json_t *sets_to_json(const SetList *sets) {
    json_t *list = json_array();
    for (int32_t i = 0; i < sets->count; i++)
        json_array_append_new(list, set_to_json(&sets->items[i]));
    if (sets->count > 1 || json_object_size(json_array_get(list, 0)) > 1)
        return list;
    json_decref(list);
    return text_to_json(sets->count ? sets->items[0].path : NULL);
}

static json_t *placement_to_json(const Setting *setting, const JobPlacement *placement) {
    if (placement->kind != JOB_PLACEMENT_POOLS)
        return json_string(setting->choices[placement->kind]);
    return records_to_json(&pool_settings, (RecordList){(char *)placement->pools, placement->count});
}

static json_t *integers_to_json(const Setting *setting, const IntegerList *integers) {
    json_t *list = json_array();
    for (int32_t i = 0; i < integers->count; i++) {
        int32_t item = integers->items[i];
        json_array_append_new(list,
                              setting->choices ? json_string(setting->choices[item]) : json_integer(item));
    }
    return list;
}

json_t *setting_to_json(const Setting *setting, const void *record) {
    const void *field = (const char *)record + setting->offset;
    const int32_t *integer = field;
    const JobModel *model = field;
    switch (setting->type) {
    case SETTING_COUNT:
        return *integer == JOB_AUTO ? json_string(setting->word) : json_integer(*integer);
    case SETTING_SEED:
        return json_integer((json_int_t)(*(const uint64_t *)field));
    case SETTING_REAL:
        return json_real(*(const double *)field);
    case SETTING_FLAG:
        return json_boolean(*(const bool *)field);
    case SETTING_SWITCH:
        if (*integer == 0 || *integer == setting_true(setting))
            return json_boolean(*integer);
        return *integer == JOB_AUTO ? json_string("auto") : json_integer(*integer);
    case SETTING_CHOICE:
        return json_string(setting->choices[*integer]);
    case SETTING_SETS:
        return sets_to_json(field);
    case SETTING_LOCATION:
    case SETTING_TEXT:
    case SETTING_PATH:
        return text_to_json(*(char *const *)field);
    case SETTING_TEXTS:
        return texts_to_json(field);
    case SETTING_MAPPING:
        return mapping_to_json(*(json_t *const *)field);
    case SETTING_MODEL:
        return model->name ? text_to_json(model->name) : mapping_to_json(model->config);
    case SETTING_RECORDS:
        return records_to_json(setting->items, *(const RecordList *)field);
    case SETTING_PLACEMENT:
        return placement_to_json(setting, field);
    case SETTING_COUNTS:
    case SETTING_CHOICES:
        return integers_to_json(setting, field);
    case SETTING_NODE:
        break;
    }
    return NULL;
}

static void put(json_t *map, const char *dotted_key, json_t *value) {
    size_t length = strcspn(dotted_key, ".");
    if (!dotted_key[length]) {
        REQUIRE(json_object_set_new(map, dotted_key, value) == 0);
        return;
    }
    char *section = string_format("%.*s", (int)length, dotted_key);
    if (!json_object_get(map, section))
        json_object_set_new(map, section, json_object());
    put(json_object_get(map, section), dotted_key + length + 1, value);
    free(section);
}

json_t *settings_to_json(const SettingTable *table, const void *record) {
    json_t *map = json_object();
    for (size_t i = 0; i < table->count; i++)
        if (setting_applies(&table->rows[i], record))
            put(map, table->rows[i].key, setting_to_json(&table->rows[i], record));
    return map;
}

json_t *settings_find(json_t *settings, const char *dotted_key) {
    char *names = string_clone(dotted_key);
    for (char *rest = names; rest;)
        settings = json_object_get(settings, strsep(&rest, "."));
    free(names);
    return settings;
}
