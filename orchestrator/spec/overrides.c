#include "orchestrator/spec/overrides.h"

#include "orchestrator/spec/node_read.h"

#include <string.h>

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
        node_set(parent, key, node_scalar("", origin));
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

bool node_override(Node *root, const char *argument, const char *place, Error *error) {
    const char *equals = strchr(argument, '=');
    if (!equals)
        return error_set(error, "%s: expected key=value", place);
    char *key = string_format("%.*s", (int)(equals - argument), argument);
    bool ok = assign(root, key, equals + 1, place, error);
    free(key);
    return ok;
}
