#include "orchestrator/spec/step_size.h"

#include "base/memory.h"

#include <stdio.h>

// A token takes 12 bytes there, and 4 more for each model that scores it.
static const double most_samples = 0x1p22, most_tokens = 0x1p32;
enum { LARGEST_STEPS_UNDER_WAY = 8 };

Contradiction step_size_excess(const Job *job, int64_t eval_prompts, int32_t longest_prompt) {
    double prompts = job->rollout.prompts, length = (double)longest_prompt + job->rollout.max_new_tokens;
    const struct {
        const char *key, *what, *factors;
        double samples, limits;
    } batches[] = {
        {"rollout.prompts", "a step", "rollout.prompts x rollout.group", prompts * job->rollout.group, 1},
        {"teacher.gate_samples", "the teacher's gate", "rollout.prompts x teacher.gate_samples",
         prompts * job->teacher.gate_samples, 1},
        {"eval.samples", "an evaluation", "its prompts x eval.samples",
         (double)eval_prompts * job->eval.samples, 1},
        {"rollout.max_lag", "sampling ahead", "a step's x (1 + rollout.max_lag)",
         prompts * job->rollout.group * (1 + job->rollout.max_lag), LARGEST_STEPS_UNDER_WAY}};
    Contradiction excess = {0};
    for (size_t i = 0; !excess.key && i < LENGTH(batches); i++) {
        double samples = batches[i].samples, limits = batches[i].limits;
        if (samples <= limits * most_samples && samples * length <= limits * most_tokens)
            continue;
        excess.key = batches[i].key;
        snprintf(excess.reason, sizeof excess.reason,
                 "%s is too large for the controller's memory: it has %.0f samples (%s) of up to %.0f tokens "
                 "(%srollout.max_new_tokens), and the limits are %.0f samples and %.0f tokens in all",
                 batches[i].what, samples, batches[i].factors, length,
                 longest_prompt > 0 ? "the prompt and " : "", limits * most_samples, limits * most_tokens);
    }
    return excess;
}
