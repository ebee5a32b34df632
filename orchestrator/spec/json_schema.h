// The settings as a JSON Schema, for editors. It knows each key's type and range; what one key rules out
// for another is left to job_load.
#pragma once

#include "orchestrator/spec/settings.h"

// The caller releases it.
json_t *job_json_schema(void);
