// Continuous batching: decides which tokens the next batch computes, and in which pages. It never
// touches a device, and since a row's result does not depend on its batch, nothing that it decides
// can change a sample.
#pragma once

#include "base/episode.h"
#include "model/batch_builder.h"
#include "rollout/pages.h"

// Tokens whose keys lie in one page list.
typedef struct {
    PageList pages;
    int32_t computed;
} KeyRun;

// A group's prompt but for its last token. Each sample begins with that token, whose row gives the
// sample's first draw.
typedef struct {
    KeyRun keys;
    int32_t length;
    int32_t running, unfinished; // of its samples
    int64_t listed_in;           // the last batch that holds its page list,
    int32_t listed_at;           // and where
} Prefix;

typedef struct {
    Episode *episode;
    Prefix *prefix;
    KeyRun keys;
} Sample;

typedef struct {
    int32_t sequences;      // samples that run at once
    int32_t prefill_tokens; // rows of a batch beyond one for each sample
    int32_t pages;
    int32_t length; // of prompt and completion together
} SchedulerLimits;

// A row of the batch that yields the next token of `episode`.
typedef struct {
    Episode *episode;
    int32_t row;
} Draw;

typedef struct {
    SchedulerLimits limits;
    PagePool pool;
    VECTOR(Sample) samples; // in order of arrival: the first `running` hold pages, and the rest wait
    size_t running;
    int64_t batches, preemptions;
    BatchBuilder batch;
    VECTOR(Draw) draws;
} Scheduler;

// The fewest pages with which any one sample can finish.
int32_t scheduler_least_pages(int32_t length);
BatchLimits scheduler_batch_limits(SchedulerLimits limits);

Scheduler scheduler_create(SchedulerLimits limits);
void scheduler_free(Scheduler *scheduler);

// The episodes must stay where they are until they end.
void scheduler_add(Scheduler *scheduler, Episode *episodes, int32_t count);

bool scheduler_has_unfinished(const Scheduler *scheduler);
// Gives up every sample, ended or not.
void scheduler_drop_all(Scheduler *scheduler);

// Drops the samples that have ended, and fills `batch` and `draws`. The caller computes the batch,
// and appends a token to the episode of each draw. Returns false once no sample is left.
bool scheduler_next(Scheduler *scheduler);
