// A YAML document as a tree in which every value knows where it was written. Scalars stay text, since
// only the setting that reads one knows whether `no` is a word or `1e3` a number.
#pragma once

#include "base/memory.h"

typedef enum { NODE_SCALAR, NODE_LIST, NODE_MAP } NodeKind;

typedef struct Node Node;
struct Node {
    NodeKind kind;
    char *text;   // of a scalar
    bool quoted;  // the scalar is text, whatever it looks like
    Node *key;    // a scalar, for the members of a map
    char *place;  // "file:line", or the argument
    bool in_file; // and not on the command line
    VECTOR(Node *) children;
};

// An empty node that was written where `origin` was.
Node *node_create(NodeKind kind, const Node *origin);
Node *node_scalar(const char *text, const Node *origin);
// Takes `value`.
void node_set(Node *map, const char *key, Node *value);
// Frees what `node` holds and moves `value` there. The node keeps its key.
void node_replace(Node *node, Node *value);
void node_free(Node *node);

// NULL if `map` is not a map, or lacks the key.
Node *node_member(const Node *map, const char *key);
// The same through nested maps. A null counts as absent.
Node *node_find(const Node *map, const char *dotted_key);
bool node_is_null(const Node *node);
