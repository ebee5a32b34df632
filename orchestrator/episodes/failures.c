#include "orchestrator/episodes/failures.h"

#include "orchestrator/store/failure_log.h"
#include "trainer/advantages.h"

#include <math.h>
#include <string.h>

// A message must have room for the cause and for two paths.
enum { CAUSE_BYTES = 400, TEXT_BYTES = 1 << 16 };

// `size` neighbours are compared with each other.
static void give_lowest(Collection *collection, int32_t size) {
    for (int32_t first = 0; first < collection->count; first += size) {
        Episode *episodes = collection->episodes + first;
        double lowest = 0;
        for (int32_t i = 0; i < size; i++)
            if (!episodes[i].unscored && !collection_scores(collection, first + i)->failed)
                lowest = fmin(lowest, episodes[i].reward);
        for (int32_t i = 0; i < size; i++) {
            if (!collection_scores(collection, first + i)->failed)
                continue;
            episodes[i].reward = lowest;
            episodes[i].unscored = false;
            episodes[i].ranks_last = true;
        }
    }
}

void failures_settle(Collection *collection) {
    const Job *job = collection->source->job;
    if (job->env.on_failure == JOB_FAILURE_LOWEST)
        give_lowest(collection,
                    advantage_compares_in_groups(&job->algorithm) ? collection->group : collection->count);
}

// `ignore` is about learning: a mean that left failures out would be flattered.
void failures_settle_measured(Collection *collection) {
    if (collection->source->job->env.on_failure != JOB_FAILURE_ZERO)
        give_lowest(collection, collection->count);
}

Error failures_keep(const PromptGroup *group, int32_t sample, int32_t reward, int32_t step) {
    const Scores *scores = &group->scores[sample];
    const Mark *mark = &scores->marks[reward];
    const Prompt *prompt = &group->prompt;
    Error cause;
    json_t *brief = scores_excerpt(mark->cause, strlen(mark->cause), CAUSE_BYTES);
    error_format(&cause, "%s", brief ? json_string_value(brief) : mark->cause);
    json_decref(brief);
    prompts_blame(group->source, group->position, &cause);
    const char *path = failure_log_append(json_pack(
        "{s:i, s:s, s:o?, s:O?, s:o?, s:o?, s:o?}", "step", step, "reward",
        group->source->job->env.rewards.items[reward].name, "cause", json_string(cause.message), "traceback",
        mark->traceback, "prompt", scores_excerpt(prompt->text, strlen(prompt->text), TEXT_BYTES), "answer",
        prompt->answer ? scores_excerpt(prompt->answer, strlen(prompt->answer), TEXT_BYTES) : NULL,
        "completion", scores_excerpt(buffer_text(&scores->completion), scores->completion.size, TEXT_BYTES)));
    if (path)
        error_format(&cause, "%s (the sample%s in %s)", cause.message,
                     mark->traceback ? " and the traceback are" : " is", path);
    return cause;
}
