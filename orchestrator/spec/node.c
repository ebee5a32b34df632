#include "orchestrator/spec/node.h"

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

void node_set(Node *map, const char *key, Node *value) {
    REQUIRE(map->kind == NODE_MAP && !value->key);
    Node *old = node_member(map, key);
    if (old) {
        node_replace(old, value);
        return;
    }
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
