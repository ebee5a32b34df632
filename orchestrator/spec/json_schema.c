#include "orchestrator/spec/json_schema.h"

#include "orchestrator/spec/node_read.h"
#include "orchestrator/spec/schema.h"

#include <string.h>

static json_t *record_schema(const SettingTable *table);

static json_t *typed(const char *type) {
    return json_pack("{s:s}", "type", type);
}

static json_t *either(json_t *a, json_t *b) {
    return json_pack("{s:[o, o]}", "anyOf", a, b);
}

static json_t *list_of(json_t *item) {
    return json_pack("{s:s, s:o}", "type", "array", "items", item);
}

static json_t *one_of(const char *const *words) {
    json_t *list = json_array();
    for (; *words; words++)
        json_array_append_new(list, json_string(*words));
    return json_pack("{s:o}", "enum", list);
}

// Where text is wanted, `42` and `no` are text too.
static json_t *any_text(void) {
    return json_pack("{s:[s, s, s]}", "type", "string", "number", "boolean");
}

static json_t *number_schema(const Setting *setting, bool is_whole) {
    json_t *schema = typed(is_whole ? "integer" : "number");
    json_object_set_new(schema, setting->above_min ? "exclusiveMinimum" : "minimum",
                        is_whole ? json_integer((json_int_t)setting->min) : json_real(setting->min));
    if (setting->max != 0)
        json_object_set_new(schema, setting->below_max ? "exclusiveMaximum" : "maximum",
                            is_whole ? json_integer((json_int_t)setting->max) : json_real(setting->max));
    return setting->word ? either(schema, json_pack("{s:s}", "const", setting->word)) : schema;
}

// The rules for a reward or a tool of one type.
static json_t *type_rules(const SettingTable *table, int32_t type) {
    json_t *refused = json_object(), *needed = json_array();
    for (const Setting *setting = table->rows; setting < table->rows + table->count; setting++) {
        if (!setting_applies(setting, &type))
            json_object_set_new(refused, setting->key, typed("null"));
        if (setting->needed >> type & 1)
            json_array_append_new(needed, json_string(setting->key));
    }
    return json_pack("{s:{s:{s:{s:s}}}, s:{s:o, s:o}}", "if", "properties", "type", "const",
                     table->rows[0].choices[type], "then", "properties", refused, "required", needed);
}

static json_t *typed_list(const SettingTable *table) {
    json_t *record = record_schema(table), *rules = json_array();
    for (int32_t type = 0; table->rows[0].choices[type]; type++)
        json_array_append_new(rules, type_rules(table, type));
    json_object_update_new(record, json_pack("{s:[s], s:o}", "required", "type", "allOf", rules));
    return list_of(either(one_of(table->rows[0].choices), record));
}

static json_t *value_schema(const Setting *setting) {
    switch (setting->type) {
    case SETTING_COUNT:
    case SETTING_SEED:
    case SETTING_REAL:
        return number_schema(setting, setting->type != SETTING_REAL);
    case SETTING_FLAG:
        return typed("boolean");
    case SETTING_SWITCH:
        return either(setting->max > 0 ? either(typed("boolean"), number_schema(setting, true))
                                       : typed("boolean"),
                      json_pack("{s:s}", "const", "auto"));
    case SETTING_CHOICE:
        return one_of(setting->choices);
    case SETTING_TEXT:
    case SETTING_PATH:
    case SETTING_LOCATION:
        return any_text();
    case SETTING_TEXTS:
        return either(any_text(), list_of(any_text()));
    case SETTING_MAPPING:
        return typed("object");
    case SETTING_MODEL:
        return either(any_text(), typed("object"));
    case SETTING_RECORDS:
        return typed_list(setting->items);
    case SETTING_PLACEMENT:
        return either(one_of(setting->choices), list_of(record_schema(&pool_settings)));
    case SETTING_COUNTS:
        return list_of(number_schema(setting, true));
    case SETTING_CHOICES:
        return either(one_of(setting->choices), list_of(one_of(setting->choices)));
    case SETTING_NODE:
        return json_object();
    case SETTING_SETS:
        break;
    }
    json_t *set = either(any_text(), record_schema(&set_settings));
    return either(set, list_of(json_incref(set)));
}

static json_t *setting_schema(const Setting *setting) {
    json_t *schema = either(value_schema(setting), typed("null"));
    json_object_set_new(schema, "description", json_string(setting->help));
    Node *fallback = setting->fallback ? node_read_text(setting->fallback, "default", &(Error){0}) : NULL;
    if (fallback) {
        json_object_set_new(schema, "default", schema_to_json(fallback));
        node_free(fallback);
    }
    return schema;
}

static json_t *closed_mapping(json_t *type) {
    return json_pack("{s:o, s:{}, s:b}", "type", type, "properties", "additionalProperties", false);
}

static void add_setting(json_t *mapping, const char *key, const Setting *setting) {
    json_t *properties = json_object_get(mapping, "properties");
    size_t length = strcspn(key, ".");
    if (!key[length]) {
        json_object_set_new(properties, key, setting_schema(setting));
        return;
    }
    if (!json_object_getn(properties, key, length))
        json_object_setn_new(properties, key, length, closed_mapping(json_pack("[s, s]", "object", "null")));
    add_setting(json_object_getn(properties, key, length), key + length + 1, setting);
}

static json_t *record_schema(const SettingTable *table) {
    json_t *record = closed_mapping(json_string("object"));
    for (size_t i = 0; i < table->count; i++)
        add_setting(record, table->rows[i].key, &table->rows[i]);
    return record;
}

json_t *job_json_schema(void) {
    json_t *schema = json_pack("{s:s, s:s, s:[s]}", "$schema", "http://json-schema.org/draft-07/schema#",
                               "title", "A Baton job", "required", "model");
    json_object_update_new(schema, record_schema(&job_settings));
    json_t *properties = json_object_get(schema, "properties");
    json_object_set_new(properties, "task",
                        either(one_of(task_names), json_incref(json_object_get(properties, "task"))));
    return schema;
}
