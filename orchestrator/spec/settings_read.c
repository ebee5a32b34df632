#include "orchestrator/spec/settings_read.h"

#include "base/files.h"
#include "orchestrator/spec/node_read.h"
#include "orchestrator/spec/paths.h"
#include "orchestrator/spec/schema.h"
#include "orchestrator/spec/settings_docs.h"
#include "orchestrator/spec/settings_keys.h"

#include <limits.h>
#include <string.h>

typedef struct {
    const Setting *setting;
    const Node *node;
    const char *folder; // where a relative path starts
    Error *error;
} Value;

static bool refuse(const Value *value) {
    const Node *node = value->node;
    Buffer text = {0};
    setting_describe(value->setting, &text);
    if (node->kind == NODE_SCALAR)
        buffer_format(&text, ", not \"%.80s\"", node->text);
    else
        buffer_format(&text, ", not a %s", node->kind == NODE_LIST ? "list" : "mapping");
    bool wants_text = value->setting->type == SETTING_TEXT || value->setting->type == SETTING_TEXTS;
    if (wants_text && node->kind != NODE_SCALAR)
        buffer_append_text(&text, "; quote text that holds \": \" or begins with a bracket");
    error_format(value->error, "%s: %s must be %s", node->place, value->setting->key, buffer_text(&text));
    buffer_free(&text);
    return false;
}

static bool check_range(const Value *value, double number) {
    const Setting *setting = value->setting;
    bool low = setting->above_min ? number <= setting->min : number < setting->min;
    bool high = setting->below_max ? number >= setting->max : number > setting->max;
    return !(low || (setting->max != 0 && high)) || refuse(value);
}

static bool read_count(const Value *value, const char *text, int32_t *out) {
    int64_t count = JOB_AUTO;
    bool is_word = value->setting->word && strcmp(text, value->setting->word) == 0;
    if (!is_word && (!schema_integer(text, &count) || count > INT32_MAX))
        return refuse(value);
    *out = (int32_t)count;
    return is_word || check_range(value, (double)count);
}

static bool read_seed(const Value *value, const char *text, uint64_t *out) {
    int64_t seed;
    if (!schema_integer(text, &seed) || seed < 0)
        return refuse(value);
    *out = (uint64_t)seed;
    return true;
}

static bool read_switch(const Value *value, const char *text, int32_t *out) {
    bool flag, is_flag = schema_flag(text, &flag);
    *out = is_flag ? flag * setting_true(value->setting) : JOB_AUTO;
    return is_flag || strcmp(text, "auto") == 0 ||
           (value->setting->max > 0 ? read_count(value, text, out) : refuse(value));
}

static int32_t index_of(const char *const *words, const char *word) {
    for (int32_t i = 0; words && words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

static bool read_choice(const Value *value, const char *text, int32_t *out) {
    *out = index_of(value->setting->choices, text);
    return *out >= 0 || refuse(value);
}

static bool read_path(const Value *value, const char *text, char **out) {
    if (!*text || strlen(text) >= PATH_MAX)
        return refuse(value);
    *out = path_absolute(value->folder, text);
    json_t *as_text = json_string(*out);
    bool writable = as_text;
    json_decref(as_text);
    return writable || error_set(value->error, "%s: the path %s is not UTF-8", value->node->place, *out);
}

static bool read_model_name(const Value *value, const char *text, char **out) {
    if (!read_path(value, text, out))
        return false;
    if (!strchr("./~", text[0]) && !folder_exists(*out)) {
        free(*out);
        *out = string_clone(text);
    }
    return true;
}

// Where a list is wanted, a single value counts as a list of one.
static size_t count_items(const Value *list) {
    return list->node->kind == NODE_LIST ? list->node->children.count : 1;
}

static Value item_of(const Value *list, size_t index) {
    const Node *node = list->node->kind == NODE_LIST ? list->node->children.items[index] : list->node;
    return (Value){list->setting, node, node->in_file ? list->folder : ".", list->error};
}

// Empty for a list or a mapping, which so fails as a number, a flag, a choice or a path.
static const char *text_of(const Value *value) {
    return value->node->kind == NODE_SCALAR ? value->node->text : "";
}

static bool read_texts(const Value *value, TextList *out) {
    out->items = NEW(char *, count_items(value));
    for (size_t i = 0; i < count_items(value); i++) {
        Value item = item_of(value, i);
        if (!*text_of(&item))
            return refuse(&item);
        out->items[out->count++] = string_clone(item.node->text);
    }
    return true;
}

static bool read_mapping(const Value *value, json_t **out) {
    if (value->node->kind != NODE_MAP)
        return refuse(value);
    *out = schema_to_json(value->node);
    return true;
}

// Reads a reward or a tool, whose type decides which keys it takes.
static bool read_typed(const Value *value, void *record) {
    const SettingTable *table = value->setting->items;
    const Node *item = value->node;
    const char *noun = table->noun;
    if (!settings_read(table, record, item, value->folder, value->error))
        return false;
    if (!node_find(item, "type"))
        return error_set(value->error, "%s: a %s needs a type", item->place, noun);
    int32_t type = *(const int32_t *)record;
    const char *type_name = table->rows[0].choices[type];
    for (const Setting *setting = table->rows; setting < table->rows + table->count; setting++) {
        const Node *given = node_find(item, setting->key);
        if (given && !setting_applies(setting, record))
            return error_set(value->error, "%s: a %s of type %s takes no %s", given->place, noun, type_name,
                             setting->key);
        if (!given && (setting->needed >> type & 1))
            return error_set(value->error, "%s: a %s of type %s needs a %s", item->place, noun, type_name,
                             setting->key);
    }
    return true;
}

static bool read_records(const Value *value, bool (*read)(const Value *item, void *record), RecordList *out) {
    size_t bytes = value->setting->items->record_bytes;
    out->items = NEW(char, count_items(value) * bytes);
    for (size_t i = 0; i < count_items(value); i++) {
        Value item = item_of(value, i);
        out->count++;
        if (!read(&item, out->items + i * bytes))
            return false;
    }
    return true;
}

static bool read_integers(const Value *value, IntegerList *out) {
    if (value->node->kind != NODE_LIST && !value->setting->choices)
        return refuse(value);
    out->items = NEW(int32_t, count_items(value));
    for (size_t i = 0; i < count_items(value); i++) {
        Value item = item_of(value, i);
        if (!(value->setting->choices ? read_choice : read_count)(&item, text_of(&item),
                                                                  &out->items[out->count++]))
            return false;
    }
    return true;
}

static bool read_pools(const Value *value, JobPlacement *out) {
    const Node *list = value->node;
    *out = (JobPlacement){JOB_PLACEMENT_POOLS, NEW(JobPool, list->children.count), 0};
    for (size_t i = 0; i < list->children.count; i++) {
        const Node *item = list->children.items[i];
        JobPool *pool = &out->pools[out->count++];
        if (!settings_read(&pool_settings, pool, item, value->folder, value->error))
            return false;
        if (pool->roles.count == 0 || pool->ranks.count == 0)
            return error_set(value->error, "%s: a pool needs roles and ranks", item->place);
    }
    return true;
}

static bool read_location(const Value *value, const char *text, char **out) {
    if (!strstr(text, "://"))
        return read_path(value, text, out);
    *out = string_clone(text);
    return strncmp(text, "http://", 7) == 0 || strncmp(text, "https://", 8) == 0 || refuse(value);
}

static bool read_set(const Value *item, void *record) {
    JobSet *set = record;
    if (item->node->kind != NODE_MAP)
        return read_location(item, text_of(item), &set->path);
    return settings_read(&set_settings, set, item->node, item->folder, item->error) &&
           (set->path || error_set(item->error, "%s: a set needs a path", item->node->place));
}

static bool read_value(const Value *value, void *field) {
    bool scalar = value->node->kind == NODE_SCALAR;
    const char *text = text_of(value);
    switch (value->setting->type) {
    case SETTING_COUNT:
        return read_count(value, text, field);
    case SETTING_SEED:
        return read_seed(value, text, field);
    case SETTING_REAL:
        return schema_real(text, field) ? check_range(value, *(double *)field) : refuse(value);
    case SETTING_FLAG:
        return schema_flag(text, field) || refuse(value);
    case SETTING_SWITCH:
        return read_switch(value, text, field);
    case SETTING_CHOICE:
        return read_choice(value, text, field);
    case SETTING_TEXT:
        *(char **)field = string_clone(text);
        return scalar || refuse(value);
    case SETTING_PATH:
        return read_path(value, text, field);
    case SETTING_LOCATION:
        return read_location(value, text, field);
    case SETTING_SETS:
        return read_records(value, read_set, field);
    case SETTING_TEXTS:
        return read_texts(value, field);
    case SETTING_MAPPING:
        return read_mapping(value, field);
    case SETTING_MODEL:
        return scalar ? read_model_name(value, text, &((JobModel *)field)->name)
                      : read_mapping(value, &((JobModel *)field)->config);
    case SETTING_RECORDS:
        return value->node->kind == NODE_LIST ? read_records(value, read_typed, field) : refuse(value);
    case SETTING_PLACEMENT: // which begins with its kind
        return value->node->kind == NODE_LIST ? read_pools(value, field) : read_choice(value, text, field);
    case SETTING_COUNTS:
    case SETTING_CHOICES:
        return read_integers(value, field);
    case SETTING_NODE:
        return true;
    }
    return false;
}

static void read_default(const Setting *setting, void *field) {
    Error error;
    Node *node = node_read_text(setting->fallback, "default", &error);
    REQUIRE(node && read_value(&(Value){setting, node, ".", &error}, field));
    node_free(node);
}

bool settings_read(const SettingTable *table, void *record, const Node *map, const char *folder,
                   Error *error) {
    for (size_t i = 0; i < table->count; i++) {
        const Setting *setting = &table->rows[i];
        void *field = (char *)record + setting->offset;
        const Node *node = node_find(map, setting->key);
        if (node && !read_value(&(Value){setting, node, node->in_file ? folder : ".", error}, field))
            return false;
        if (!node && setting->fallback)
            read_default(setting, field);
    }
    // Values come first, so that a type from a later version is not blamed on its keys.
    return settings_check_keys(table, map, error);
}

static void free_records(const SettingTable *table, RecordList list) {
    for (int32_t i = 0; i < list.count; i++)
        settings_free(table, list.items + (size_t)i * table->record_bytes);
    free(list.items);
}

static void free_value(const Setting *setting, void *field) {
    SettingType type = setting->type;
    if (type == SETTING_TEXT || type == SETTING_PATH || type == SETTING_LOCATION) {
        free(*(char **)field);
    } else if (setting->items) {
        free_records(setting->items, *(RecordList *)field);
    } else if (type == SETTING_MAPPING) {
        json_decref(*(json_t **)field);
    } else if (type == SETTING_MODEL) {
        JobModel *model = field;
        free(model->name);
        json_decref(model->config);
    } else if (type == SETTING_TEXTS) {
        TextList *texts = field;
        for (int32_t i = 0; i < texts->count; i++)
            free(texts->items[i]);
        free(texts->items);
    } else if (type == SETTING_PLACEMENT) {
        JobPlacement *placement = field;
        free_records(&pool_settings, (RecordList){(char *)placement->pools, placement->count});
    } else if (type == SETTING_COUNTS || type == SETTING_CHOICES) {
        free(((IntegerList *)field)->items);
    }
}

void settings_free(const SettingTable *table, void *record) {
    for (size_t i = 0; i < table->count; i++)
        free_value(&table->rows[i], (char *)record + table->rows[i].offset);
}
