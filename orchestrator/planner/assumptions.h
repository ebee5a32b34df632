// What `baton plan` needs to know besides the job. It assumes what it cannot find out.
#pragma once

#include "orchestrator/data/job_sizes.h"
#include "orchestrator/planner/survey.h"

typedef struct {
    // From the user, or 0.
    const char *cluster_file;
    bool recalibrates;
    double prompt_tokens; // which stand in for the data
    double mean_length;   // of a completion; 0 is its limit
    double env_seconds;

    const Assets *assets;
    json_t *notes; // an array, with a sentence for each thing that is assumed

    DeviceKind device;
    Cluster described;      // by a file; or else
    VECTOR(Survey) surveys; // one for each device here

    Error obstacle;              // to measuring the prompts, or an empty message
    const Prompts *train, *eval; // where they were not measured, only `longest` and `count` are set
    double mean_prompt;
} Assumptions;

// With no file, the devices are this host's, or an H100's where the job asks for a GPU that is not there.
bool assumptions_find_devices(Assumptions *assumptions, const Job *job, Error *error);
// The ranks that the job would be launched on.
int32_t assumptions_ranks(const Assumptions *assumptions, const Job *job);

typedef enum { READ_NOTHING, READ_ROWS, READ_TOKENS } PromptReading;

// Data that cannot be reached is not read if the job is to run on other hosts.
PromptReading assumptions_choose_reading(Assumptions *assumptions, const Job *job);
// After that reading. It replaces prompts that could not be measured.
void assumptions_settle_prompts(Assumptions *assumptions, const Job *job, Prompts *train, Prompts *eval);

void assumptions_free(Assumptions *assumptions);
