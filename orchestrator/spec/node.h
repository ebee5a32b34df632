// A YAML document as a tree in which every value knows where it was written. Scalars stay text, since
// only the setting that reads one knows whether `no` is a word or `1e3` a number.
#pragma once

#include "base/memory.h"

enum { NODE_MAX_FILE_BYTES = 1 << 20, NODE_MAX_DEPTH = 32, NODE_MAX_COUNT = 20000 };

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

// Both give NULL on failure, and a null scalar for an empty document. Aliases become copies.
Node *node_read_file(const char *path, Error *error);
Node *node_read_text(const char *text, const char *place, Error *error);

// An empty node that was written where `origin` was.
Node *node_create(NodeKind kind, const Node *origin);
Node *node_scalar(const char *text, const Node *origin);
// Takes `value`.
void node_add(Node *map, const char *key, Node *value);
// Frees what `node` holds and moves `value` there. The node keeps its key.
void node_replace(Node *node, Node *value);
void node_free(Node *node);

// NULL if `map` is not a map, or lacks the key.
Node *node_member(const Node *map, const char *key);
// The same through nested maps. A null counts as absent.
Node *node_find(const Node *map, const char *dotted_key);
bool node_is_null(const Node *node);

// Applies "dotted.key=YAML value", making the maps that are missing on the way. In a list the key is an
// index, and the index after the last appends.
bool node_override(Node *root, const char *argument, Error *error);
