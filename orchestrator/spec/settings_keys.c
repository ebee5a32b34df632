#include "orchestrator/spec/settings_keys.h"

#include "base/integers.h"
#include "orchestrator/spec/foreign_keys.h"

#include <stdio.h>
#include <string.h>

enum { MAX_KEY = 128 };

// The insertions, deletions, replacements and swaps of neighbours that turn one into the other.
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, MAX_KEY), columns = (int)strnlen(b, MAX_KEY);
    int cost[MAX_KEY + 1][MAX_KEY + 1] = {0};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int best = i + j;
            if (i > 0 && j > 0)
                best = SMALLER(cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]),
                               SMALLER(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = SMALLER(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static const char *last_name(const char *key) {
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}

typedef struct {
    char key[MAX_KEY];
    int cost;
} Suggestion;

// A key may be misspelt, or stand in the wrong section. The second costs less than one wrong letter.
static void consider(Suggestion *best, const char *unknown, const char *known) {
    int cost = SMALLER(2 * edit_distance(unknown, known),
                       2 * edit_distance(last_name(unknown), last_name(known)) + 1);
    if (cost < best->cost) {
        best->cost = cost;
        snprintf(best->key, sizeof best->key, "%s", known);
    }
}

// verl's keys lie in sections that are unknown too, so this follows the first key of each.
static bool refuse_foreign(const char *key, const Node *value, Error *error) {
    const char *hint = foreign_key_hint(key);
    if (hint)
        return error_set(error, "%s: unknown key \"%s\"; %s", value->key->place, key, hint);
    if (value->kind != NODE_MAP || value->children.count == 0)
        return true;
    char *inner = string_format("%s.%s", key, value->children.items[0]->key->text);
    bool ok = refuse_foreign(inner, value->children.items[0], error);
    free(inner);
    return ok;
}

// A key that is far from all is no slip, and the nearest would mean something else.
static bool refuse_unknown(const SettingTable *table, const char *key, const char *place, Error *error) {
    Suggestion best = {.cost = INT32_MAX};
    for (size_t i = 0; i < table->count; i++) {
        const char *known = table->rows[i].key;
        char section[MAX_KEY];
        snprintf(section, sizeof section, "%.*s", (int)strcspn(known, "."), known);
        consider(&best, key, known);
        consider(&best, key, section);
    }
    int slips = LARGER((int)strlen(last_name(key)) / 3, 1);
    if (best.cost > 2 * slips + 1)
        return error_set(error, "%s: unknown key \"%s\"; `baton settings` lists the keys", place, key);
    return error_set(error, "%s: unknown key \"%s\"; the nearest is \"%s\"", place, key, best.key);
}

// The first setting that is `key`, or lies in a section of that name.
static const Setting *find_setting(const SettingTable *table, const char *key) {
    size_t length = strlen(key);
    for (size_t i = 0; i < table->count; i++) {
        const char *known = table->rows[i].key;
        if (strncmp(known, key, length) == 0 && (known[length] == '.' || !known[length]))
            return &table->rows[i];
    }
    return NULL;
}

static bool check_section(const SettingTable *table, const Node *map, const char *section, Error *error) {
    if (map->kind != NODE_MAP && !node_is_null(map))
        return error_set(error, "%s: %s must be a mapping of keys to values", map->place,
                         *section ? section : "this");
    for (size_t i = 0; i < map->children.count; i++) {
        const Node *member = map->children.items[i], *name = member->key;
        char key[MAX_KEY];
        snprintf(key, sizeof key, "%s%s%s", section, *section ? "." : "", name->text);
        const Setting *setting = find_setting(table, key);
        if (!setting)
            return (table != &job_settings || refuse_foreign(key, member, error)) &&
                   refuse_unknown(table, key, name->place, error);
        if (strchr(name->text, '.'))
            return error_set(error, "%s: dotted keys are for the command line; nest \"%s\" here", name->place,
                             key);
        if (strcmp(setting->key, key) != 0 && !check_section(table, member, key, error))
            return false;
    }
    return true;
}

bool settings_check_keys(const SettingTable *table, const Node *map, Error *error) {
    return check_section(table, map, "", error);
}
