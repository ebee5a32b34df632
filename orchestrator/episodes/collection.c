#include "orchestrator/episodes/collection.h"

Collection collection_create(const Prompts *source, int32_t prompts, int32_t group) {
    return (Collection){source, .group = group, .cohorts = NEW(Cohort *, prompts),
                        .episodes = NEW(Episode, (size_t)prompts * (size_t)group)};
}

void collection_add(Collection *collection, Cohort *cohort) {
    REQUIRE(cohort->count == collection->group);
    for (int32_t i = 0; i < cohort->count; i++)
        collection->episodes[collection->count++] = cohort->episodes[i];
    free(cohort->episodes);
    cohort->episodes = NULL;
    collection->cohorts[collection->prompt_count++] = cohort;
}

void collection_drop(Collection *collection, Cohort *cohort) {
    bool has_failure = false;
    for (int32_t i = 0; i < cohort->count; i++)
        has_failure |= cohort->verdicts[i].failed;
    collection->dropped++;
    if (has_failure)
        PUSH(&collection->dropped_failures, cohort);
    else
        cohort_free(cohort);
}

void collection_free(Collection *collection) {
    for (size_t i = 0; i < collection->dropped_failures.count; i++)
        cohort_free(collection->dropped_failures.items[i]);
    free(collection->dropped_failures.items);
    for (int32_t i = 0; i < collection->prompt_count; i++)
        cohort_free(collection->cohorts[i]);
    episodes_free(collection->episodes, collection->count);
    free(collection->cohorts);
    *collection = (Collection){0};
}

int32_t collection_failures(const Collection *collection) {
    int32_t failures = 0;
    for (int32_t i = 0; i < collection->count; i++)
        failures += collection_verdict(collection, i)->failed;
    return failures;
}
