#include "orchestrator/spec/removed.h"

#include "base/buffer.h"

#include <string.h>

// None of these changed a result.
static const struct {
    const char *section, *key, *upgrade;
    const char *successor; // the key of that section which takes its value, unless that is auto
} REMOVED[] = {
    {"trainer", "reuse", "delete it: the trainer always makes its own forward pass"},
    {"trainer", "recompute_layers", "give its number to trainer.recompute, or delete it if it is auto",
     "recompute"},
};

static void remove_member(Node *map, Node *member) {
    Node **items = map->children.items;
    size_t at = 0;
    while (items[at] != member)
        at++;
    memmove(items + at, items + at + 1, (--map->children.count - at) * sizeof(Node *));
    node_free(member);
}

// The old key overruled its successor, but a stored job.yaml must not overrule the command line.
static void carry_over(Node *section, const Node *old, const char *successor) {
    const Node *given = node_member(section, successor);
    bool is_set = old->kind == NODE_SCALAR && !node_is_null(old) && strcmp(old->text, "auto") != 0;
    if (is_set && !(old->in_file && given && !given->in_file))
        node_set(section, successor, node_scalar(old->text, old));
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
        if (REMOVED[i].successor)
            carry_over(section, member, REMOVED[i].successor);
        remove_member(section, member);
    }
    return steps.data;
}
