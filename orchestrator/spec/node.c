#include "orchestrator/spec/node.h"

#include "base/integers.h"
#include "orchestrator/spec/secrets.h"

#include <limits.h>
#include <string.h>

Node *node_create(NodeKind kind, const Node *origin) {
    Node *node = NEW(Node, 1);
    *node = (Node){.kind = kind, .place = string_clone(origin->place), .in_file = origin->in_file};
    return node;
}

Node *node_scalar(const char *text, const Node *origin) {
    Node *node = node_create(NODE_SCALAR, origin);
    node->text = string_clone(text);
    return node;
}

void node_add(Node *map, const char *key, Node *value) {
    REQUIRE(map->kind == NODE_MAP && !value->key);
    value->key = node_scalar(key, value);
    PUSH(&map->children, value);
}

void node_replace(Node *node, Node *value) {
    REQUIRE(!value->key);
    Node old = *node;
    *node = *value;
    node->key = old.key;
    old.key = NULL;
    *value = old;
    node_free(value);
}

void node_free(Node *node) {
    if (!node)
        return;
    for (size_t i = 0; i < node->children.count; i++)
        node_free(node->children.items[i]);
    node_free(node->key);
    free(node->children.items);
    free(node->text);
    free(node->place);
    free(node);
}

static Node *find_member(const Node *map, const char *key, size_t length) {
    for (size_t i = 0; map->kind == NODE_MAP && i < map->children.count; i++) {
        const char *name = map->children.items[i]->key->text;
        if (strlen(name) == length && memcmp(name, key, length) == 0)
            return map->children.items[i];
    }
    return NULL;
}

Node *node_member(const Node *map, const char *key) {
    return find_member(map, key, strlen(key));
}

Node *node_find(const Node *map, const char *dotted_key) {
    size_t length = strcspn(dotted_key, ".");
    Node *member = find_member(map, dotted_key, length);
    if (!member || node_is_null(member))
        return NULL;
    return dotted_key[length] ? node_find(member, dotted_key + length + 1) : member;
}

bool node_is_null(const Node *node) {
    static const char *const spellings[] = {"", "~", "null", "Null", "NULL"};
    for (size_t i = 0; node->kind == NODE_SCALAR && !node->quoted && i < LENGTH(spellings); i++)
        if (strcmp(node->text, spellings[i]) == 0)
            return true;
    return false;
}

static Node *reach_item(Node *list, const char *key, const Node *origin, Error *error) {
    size_t count = list->children.count;
    size_t index = strtoul(key, NULL, 10);
    if (key[strspn(key, "0123456789")] || index > count) {
        error_format(error, "\"%s\" is no place in a list of %zu; use 0 to %zu, where the last appends", key,
                     count, count);
        return NULL;
    }
    if (index == count)
        PUSH(&list->children, node_scalar("", origin));
    return list->children.items[index];
}

// The child under `key`, which is made as a null if it is missing.
static Node *reach_child(Node *parent, const char *key, const Node *origin, Error *error) {
    if (node_is_null(parent))
        node_replace(parent, node_create(key[0] == '0' && !key[1] ? NODE_LIST : NODE_MAP, origin));
    if (parent->kind == NODE_LIST)
        return reach_item(parent, key, origin, error);
    if (parent->kind == NODE_SCALAR) {
        error_format(error, "cannot set \"%s\" inside the single value \"%.80s\"", key, parent->text);
        return NULL;
    }
    if (!node_member(parent, key))
        node_add(parent, key, node_scalar("", origin));
    return node_member(parent, key);
}

static Node *reach(Node *node, char *dotted_key, const Node *origin, Error *error) {
    for (int depth = 0; node && dotted_key; depth++) {
        const char *key = strsep(&dotted_key, ".");
        if (!*key || depth == NODE_MAX_DEPTH) {
            error_format(error, "the key must be 1 to %d names joined by dots", NODE_MAX_DEPTH);
            return NULL;
        }
        node = reach_child(node, key, origin, error);
    }
    return node;
}

// Nobody writes a comment in an argument, so one would silently cut the text that was meant.
static bool lost_to_comment(const Node *value, const char *text) {
    return value->kind == NODE_SCALAR && !value->quoted && (text[0] == '#' || strstr(text, " #"));
}

static bool assign(Node *root, char *key, const char *text, const char *place, Error *error) {
    Node *value = node_read_text(text, place, error);
    if (!value)
        return false;
    Node *target = NULL;
    if (lost_to_comment(value, text))
        error_format(error, "YAML takes # for the start of a comment; quote the value, as in \"%s='...'\"",
                     key);
    else
        target = reach(root, key, value, error);
    if (!target) {
        node_free(value);
        return error_wrap(error, "%s", place);
    }
    node_replace(target, value);
    return true;
}

bool node_override(Node *root, const char *argument, Error *error) {
    int shown = override_may_hold_secret(argument) ? (int)strcspn(argument, "=:") : INT_MAX;
    char *place =
        string_format("argument \"%.*s%s\"", SMALLER(shown, 200), argument, shown < INT_MAX ? "=..." : "");
    char *key = string_clone(argument);
    char *equals = strchr(key, '=');
    if (equals)
        *equals = '\0';
    bool ok = equals ? assign(root, key, equals + 1, place, error)
                     : error_set(error, "%s: expected key=value", place);
    free(key);
    free(place);
    return ok;
}
