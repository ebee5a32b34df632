#include "orchestrator/spec/presets.h"

#include "orchestrator/spec/overrides.h"
#include "trainer/settings.h"

#include <string.h>

const char *const algorithm_names[] = {"grpo",         "dr_grpo", "dapo",    "gspo", "cispo", "rloo",
                                       "reinforce_pp", "ppo",     "distill", "sft",  NULL};

enum { MOST_VALUES = 8 };

// Where each differs from the defaults in the table of settings, which are GRPO's.
static const char *const presets[][MOST_VALUES] = {
    [ALGORITHM_DR_GRPO] = {"algorithm.advantage_scale=none", "algorithm.aggregation=constant",
                           "algorithm.kl=0"},
    [ALGORITHM_DAPO] = {"algorithm.clip_high=0.28", "algorithm.dual_clip=10",
                        "algorithm.dynamic_sampling=true", "algorithm.kl=0"},
    [ALGORITHM_GSPO] = {"algorithm.ratio=sequence", "algorithm.clip_low=3e-4", "algorithm.clip_high=4e-4",
                        "algorithm.dual_clip=0", "algorithm.aggregation=sequence_mean", "algorithm.kl=0"},
    [ALGORITHM_CISPO] = {"algorithm.surrogate=clipped_weight"},
    [ALGORITHM_RLOO] = {"algorithm.advantage=leave_one_out", "algorithm.kl_in=reward"},
    [ALGORITHM_REINFORCE_PP] = {"algorithm.advantage=return", "algorithm.kl_in=reward"},
    [ALGORITHM_PPO] = {"algorithm.advantage=gae", "algorithm.kl_in=reward", "algorithm.kl=0"},
    [ALGORITHM_DISTILL] = {"algorithm.advantage=teacher", "algorithm.kl=0"},
    [ALGORITHM_SFT] = {"algorithm.advantage=one", "algorithm.surrogate=likelihood", "algorithm.kl=0",
                       "rollout.group=1", "trainer.lr=1e-5"},
};

// Defaults that follow from one part, whichever algorithm chose it. Each may set off later ones.
static const struct {
    const char *key, *word, *value;
} consequences[] = {
    {"algorithm.advantage", "leave_one_out", "algorithm.advantage_scale=none"},
    {"algorithm.advantage", "return", "algorithm.advantage_scale=whiten"},
    {"algorithm.advantage", "gae", "algorithm.advantage_scale=whiten"},
    {"algorithm.advantage", "one", "algorithm.advantage_scale=none"},
    {"algorithm.advantage", "one", "data.completion_key=completion"},
    {"algorithm.advantage_scale", "whiten", "algorithm.advantage_epsilon=1e-8"},
    {"algorithm.surrogate", "clipped_weight", "algorithm.dual_clip=0"},
    {"algorithm.surrogate", "likelihood", "algorithm.dual_clip=0"},
    {"algorithm.kl_in", "reward", "algorithm.kl_estimator=k1"},
};

static bool says(const Node *root, const char *key, const char *word) {
    const Node *node = node_find(root, key);
    return node && node->kind == NODE_SCALAR && strcmp(node->text, word) == 0;
}

// A complaint about the value points at the name that brought it.
static void suggest(Node *root, const char *assignment) {
    char *key = string_format("%.*s", (int)strcspn(assignment, "="), assignment);
    const Node *name = node_find(root, "algorithm.name");
    if (!node_find(root, key))
        node_override(root, assignment, (name ? name : root)->place, &(Error){0});
    free(key);
}

// A built-in task's answers have a fixed length, which a penalty would only work against.
static void suggest_length_penalty(Node *root) {
    const Node *rewards = node_find(root, "env.rewards");
    bool has_task = node_find(root, "task.name") && !says(root, "task.name", "none");
    if (has_task || !rewards || rewards->kind != NODE_LIST || rewards->children.count == 0)
        return;
    for (size_t i = 0; i < rewards->children.count; i++)
        if (says(rewards->children.items[i], "type", "length"))
            return;
    char *assignment = string_format("env.rewards.%zu={type: length}", rewards->children.count);
    suggest(root, assignment);
    free(assignment);
}

static void apply_consequences(Node *root) {
    for (size_t i = 0; i < LENGTH(consequences); i++)
        if (says(root, consequences[i].key, consequences[i].word))
            suggest(root, consequences[i].value);
}

void presets_apply(Node *root) {
    if (says(root, "algorithm.name", algorithm_names[ALGORITHM_DAPO]))
        suggest_length_penalty(root);
    apply_consequences(root); // of the parts that the job chose itself, which go before its preset
    for (size_t name = 0; name < LENGTH(presets); name++)
        for (size_t i = 0; i < MOST_VALUES && presets[name][i]; i++)
            if (says(root, "algorithm.name", algorithm_names[name]))
                suggest(root, presets[name][i]);
    apply_consequences(root);
}
