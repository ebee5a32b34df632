#include "orchestrator/data/row_rewards.h"

#include <string.h>

static const char *source_of(const json_t *row) {
    const char *source = json_string_value(json_object_get(row, ROW_SOURCE_KEY));
    return source ? source : "";
}

static bool is_listed(TextList sources, const PromptSet *set, const json_t *row) {
    for (int32_t i = 0; i < sources.count; i++)
        if (strcmp(sources.items[i], set->name) == 0 || strcmp(sources.items[i], source_of(row)) == 0)
            return true;
    return sources.count == 0;
}

// Where a row lacks a value, a table has null or blank text, and a column of lists may have a list of those.
static bool is_blank(const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_blank(json_array_get(value, i)))
            return false;
    if (json_is_string(value))
        return strspn(json_string_value(value), " \t\r\n") == json_string_length(value);
    return !value || json_is_null(value) || json_is_array(value);
}

static bool holds(const json_t *row, const char *key) {
    return !is_blank(row_field(row, key, NULL));
}

static bool checks_answers(const RewardSpec *reward) {
    return reward_needs_answer(reward) || reward_needs_row(reward);
}

static bool finds_input(const RewardSpec *reward, const PromptSet *set, const json_t *row) {
    if (reward_needs_answer(reward))
        return holds(row, set->format.answer_key) || holds(row, ROW_GROUND_TRUTH_KEY);
    RowKeys keys = {0};
    rewards_add_keys(reward, 1, &keys);
    bool found = false;
    for (size_t i = 0; i < keys.count; i++)
        found |= holds(row, keys.items[i]);
    row_keys_free(&keys);
    return found;
}

// As when a job has `math` and `code`, and the row has tests and no answer.
static bool is_for_another_task(const RewardSpec *reward, const PromptSet *set, const json_t *row) {
    RewardList rewards = set->job->env.rewards;
    if (!row || reward->sources.count > 0 || !checks_answers(reward))
        return false;
    for (const RewardSpec *other = rewards.items; other < rewards.items + rewards.count; other++)
        if (other->type != reward->type && checks_answers(other) && is_listed(other->sources, set, row) &&
            finds_input(other, set, row))
            return !finds_input(reward, set, row);
    return false;
}

bool row_rewards_include(const PromptSet *set, const json_t *row, int32_t reward) {
    const RewardSpec *spec = &set->job->env.rewards.items[reward];
    return is_listed(spec->sources, set, row) && !is_for_another_task(spec, set, row);
}

Scores row_rewards_scores(const PromptSet *set, const json_t *row) {
    Scores scores = scores_create(set->job->env.rewards.count);
    for (int32_t i = 0; i < scores.count; i++)
        scores.results[i].kind = row_rewards_include(set, row, i) ? RESULT_PENDING : RESULT_EXCLUDED;
    return scores;
}

bool row_rewards_need_answer(const PromptSet *set, const json_t *row) {
    RewardList rewards = set->job->env.rewards;
    for (int32_t i = 0; i < rewards.count; i++)
        if (reward_needs_answer(&rewards.items[i]) && row_rewards_include(set, row, i))
            return true;
    return false;
}

bool row_rewards_check(const PromptSet *set, const json_t *row, Error *error) {
    if (set->format.completion_key) // a completion that is given to be learnt gets no reward
        return true;
    RewardList rewards = set->job->env.rewards;
    bool is_judged = false, has_excluded = false;
    for (int32_t i = 0; i < rewards.count; i++) {
        bool applies = row_rewards_include(set, row, i);
        if (applies && !rewards_check_row(&rewards.items[i], 1, row, error))
            return false;
        if (applies && reward_needs_answer(&rewards.items[i]) && !finds_input(&rewards.items[i], set, row))
            return error_set(error, "the answer is empty");
        has_excluded |= !applies;
        is_judged |= applies && rewards.items[i].type != REWARD_LENGTH; // which a preset may have added
    }
    if (is_judged || !has_excluded || !job_needs_env_rewards(set->job))
        return true;
    if (*source_of(row))
        return error_set(error,
                         "no reward applies to the row: no `sources` list its data_source \"%.100s\" or its "
                         "set \"%.100s\"",
                         source_of(row), set->name);
    return error_set(
        error,
        "no reward applies to the row: it has no data_source, and no `sources` list its set \"%.100s\"",
        set->name);
}
