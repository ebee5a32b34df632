#include "orchestrator/spec/removed.h"

#include "base/buffer.h"

#include <string.h>

// None of these changed a result.
static const struct {
    const char *section, *key, *upgrade;
} REMOVED[] = {
    {"trainer", "reuse", "delete it: the trainer always makes its own forward pass"},
};

static void remove_member(Node *map, Node *member) {
    Node **items = map->children.items;
    size_t at = 0;
    while (items[at] != member)
        at++;
    memmove(items + at, items + at + 1, (--map->children.count - at) * sizeof(Node *));
    node_free(member);
}

char *removed_keys_migrate(Node *root) {
    Buffer steps = {0};
    for (size_t i = 0; i < LENGTH(REMOVED); i++) {
        Node *section = node_member(root, REMOVED[i].section);
        Node *member = section ? node_member(section, REMOVED[i].key) : NULL;
        if (!member)
            continue;
        buffer_format(&steps, "%s%s: %s.%s has been removed; %s", steps.size ? ". " : "", member->place,
                      REMOVED[i].section, REMOVED[i].key, REMOVED[i].upgrade);
        remove_member(section, member);
    }
    return steps.data;
}
