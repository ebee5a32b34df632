#include "orchestrator/data/columns.h"

bool columns_are_wanted(const Job *job) {
    const JobEnv *env = &job->env;
    return env->catalog.environments || catalog_count_group_rewards(&env->catalog, env->rewards.count) > 0;
}

bool columns_gather(json_t *columns, const PromptSet *set, Error *error) {
    bool ok = true;
    for (int64_t i = 0; ok && i < dataset_count(set->dataset); i++) {
        json_t *row = dataset_row(set->dataset, i, error);
        for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at))
            json_object_set_nocheck(columns, json_object_iter_key(at), json_null());
        ok = row != NULL;
        json_decref(row);
    }
    // A row without a prompt is not one with a prompt of None.
    json_object_del(columns, "prompt");
    return ok;
}
