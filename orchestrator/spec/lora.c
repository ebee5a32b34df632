#include "orchestrator/spec/lora.h"

#include <stdio.h>
#include <stdlib.h>

enum { ALL_TARGETS = (1 << LORA_TARGETS) - 1 };

const char *const export_format_names[] = {"auto", "adapter", "merged", NULL};

Lora job_lora(const Job *job) {
    Lora lora = {job->lora.rank, job->lora.alpha};
    for (int32_t i = 0; i < job->lora.targets.count; i++) {
        int32_t target = job->lora.targets.items[i];
        lora.targets |= target < LORA_TARGETS ? 1U << target : ALL_TARGETS;
    }
    return lora;
}

bool job_merges_adapters(const Job *job) {
    return job->lora.rank > 0 &&
           (job->export.format == JOB_FORMAT_MERGED || job->weights == JOB_WEIGHTS_RANDOM);
}

const char *lora_export_objection(const Job *job) {
    if (job->export.format != JOB_FORMAT_AUTO && job->lora.rank == 0)
        return "lora.rank is 0, so the job has no adapters to export or to merge";
    if (job->export.format == JOB_FORMAT_ADAPTER && job->weights == JOB_WEIGHTS_RANDOM)
        return "no other program has the random weights that this adapter would belong to; export it merged";
    return NULL;
}

Contradiction lora_contradiction(const Job *job) {
    Lora lora = job_lora(job);
    if (lora.targets == 0)
        return (Contradiction){"lora.targets", "lora.targets is empty, so nothing would be trained"};
    if (lora.rank == 0 && (lora.alpha != strtod(LORA_DEFAULT_ALPHA, NULL) || lora.targets != ALL_TARGETS ||
                           job->lora.b_lr_ratio != 1))
        return (Contradiction){"lora",
                               "lora.rank is 0, so all weights would be trained and nothing would use the "
                               "other lora settings: give a rank, or remove them"};
    const char *objection = lora_export_objection(job);
    Contradiction found = {objection ? "export.format" : NULL};
    snprintf(found.reason, sizeof found.reason, "%s", objection ? objection : "");
    return found;
}
