#include "orchestrator/controller/learning/gate.h"

#include "orchestrator/controller/learning/reward_model.h"
#include "trainer/advantages.h"

// No prompt is dropped in distillation, so a step's prompts are neighbours in their source.
void gate_judge(Collector *teacher, Collection *collection) {
    teacher->position = collection->cohorts[0]->position;
    Collection answers = collector_collect(teacher, (Quota){collection->prompt_count});
    collector_recall(teacher);
    reward_model_judge(&answers, teacher->crew);
    for (int32_t i = 0; i < answers.prompt_count; i++) {
        REQUIRE(answers.cohorts[i]->position == collection->cohorts[i]->position);
        double reward = reward_spread(answers.episodes + (int64_t)i * answers.group, answers.group).mean;
        collection->cohorts[i]->fails_gate = !(reward >= collection->source->job->teacher.gate_threshold);
    }
    collection_free(&answers);
}
