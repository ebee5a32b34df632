#include "orchestrator/data/reward_sources.h"

#include "orchestrator/data/row_rewards.h"

enum { SHOWN_SOURCES = 12 };

// Objects serve as sets of names.
typedef struct {
    json_t *missing; // each source that has not been met, with the name of a reward that lists it
    json_t *idle;    // the rewards that have applied to no row
    json_t *met;     // the first few sources
} Search;

static bool is_over(const Search *search) {
    return json_object_size(search->missing) + json_object_size(search->idle) == 0;
}

static void meet_source(Search *search, const char *source) {
    if (!source || !*source)
        return;
    json_object_del(search->missing, source);
    if (json_object_size(search->met) < SHOWN_SOURCES)
        json_object_set_new(search->met, source, json_null());
}

static void meet_row(Search *search, const PromptSet *set, const json_t *row) {
    RewardList rewards = set->job->env.rewards;
    meet_source(search, json_string_value(json_object_get(row, ROW_SOURCE_KEY)));
    for (int32_t i = 0; json_object_size(search->idle) > 0 && i < rewards.count; i++)
        if (row_rewards_include(set, row, i))
            json_object_del(search->idle, rewards.items[i].name);
}

static void search_set(Search *search, const PromptSet *set) {
    meet_source(search, set->name);
    if (!set->dataset) {
        meet_row(search, set, NULL);
        return;
    }
    for (int64_t i = 0; !is_over(search) && i < dataset_count(set->dataset); i++) {
        json_t *row = dataset_row(set->dataset, i, &(Error){0});
        if (row) // a bad one has been refused, unless the job does not use it
            meet_row(search, set, row);
        json_decref(row);
    }
}

static bool refuse(const Search *search, Error *error) {
    void *missing = json_object_iter(search->missing);
    if (!missing)
        return error_set(error, "the reward %s applies to no row, since none has what it reads",
                         json_object_iter_key(json_object_iter(search->idle)));
    Buffer met = {0};
    for (void *at = json_object_iter(search->met); at; at = json_object_iter_next(search->met, at))
        buffer_format(&met, "%s%.60s", met.size ? ", " : "", json_object_iter_key(at));
    error_format(error,
                 "the reward %s has \"%.100s\" in its `sources`, which is no row's data_source and no set's "
                 "name; the data has: %s%s",
                 json_string_value(json_object_iter_value(missing)), json_object_iter_key(missing),
                 buffer_text(&met), json_object_size(search->met) == SHOWN_SOURCES ? ", ..." : "");
    buffer_free(&met);
    return false;
}

bool reward_sources_check(const Prompts *train, Error *error) {
    const Job *job = train->job;
    Search search = {json_object(), json_object(), json_object()};
    for (const RewardSpec *reward = job->env.rewards.items;
         reward < job->env.rewards.items + job->env.rewards.count; reward++) {
        json_object_set_new(search.idle, reward->name, json_null());
        for (int32_t i = 0; i < reward->sources.count; i++)
            json_object_set_new(search.missing, reward->sources.items[i], json_string(reward->name));
    }
    for (size_t i = 0; i < train->sets.count; i++)
        search_set(&search, &train->sets.items[i]);
    bool ok = true;
    for (int32_t i = 0; ok && !is_over(&search) && i < job->data.eval.count; i++) {
        PromptSet held_out = prompt_set_of_list(job, NULL, PROMPTS_EVAL, &job->data.eval, i);
        ok = prompt_set_open(&held_out, job->data.eval.items[i].path, error);
        if (ok)
            search_set(&search, &held_out);
        prompt_set_free(&held_out);
    }
    ok = ok && (is_over(&search) || refuse(&search, error));
    json_decref(search.missing);
    json_decref(search.idle);
    json_decref(search.met);
    return ok;
}
