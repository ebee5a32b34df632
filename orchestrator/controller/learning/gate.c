#include "orchestrator/controller/learning/gate.h"

#include "orchestrator/controller/learning/reward_model.h"
#include "orchestrator/controller/reporting/reward_report.h"
#include "orchestrator/episodes/failures.h"
#include "trainer/advantages.h"

static bool all_rank_last(const Episode *episodes, int32_t count) {
    bool all = true;
    for (int32_t i = 0; i < count; i++)
        all &= episodes[i].ranks_last;
    return all;
}

// No prompt is dropped in distillation, so a step's prompts are neighbours in their source.
void gate_judge(Collector *teacher, Collection *collection, Progress *progress, int32_t step) {
    teacher->position = collection->groups[0]->position;
    Collection answers = collector_collect(teacher, (Quota){collection->prompt_count});
    collector_recall(teacher);
    reward_report_warn(&answers, progress, step, "answers of the teacher");
    reward_model_judge(&answers, teacher->workers);
    if (collection->source->job->env.on_failure == JOB_FAILURE_LOWEST)
        failures_settle_measured(&answers);
    for (int32_t i = 0; i < answers.prompt_count; i++) {
        REQUIRE(answers.groups[i]->position == collection->groups[i]->position);
        const Episode *own = answers.episodes + (int64_t)i * answers.group;
        double reward = reward_spread(own, answers.group).mean;
        collection->groups[i]->fails_gate =
            !(reward >= collection->source->job->teacher.gate_threshold) || all_rank_last(own, answers.group);
    }
    collection_free(&answers);
}
