// What a job's `lora` section means, and the rules for it.
#pragma once

#include "model/lora.h"
#include "orchestrator/spec/contradictions.h"

#define LORA_DEFAULT_ALPHA "32"

// Of JobFormat; NULL ends it.
extern const char *const export_format_names[];

Lora job_lora(const Job *job);
// Whether its export is a whole model although it trains adapters.
bool job_merges_adapters(const Job *job);

Contradiction lora_contradiction(const Job *job);
// Why the job's export.format cannot be written, or NULL.
const char *lora_export_objection(const Job *job);
