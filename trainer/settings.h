// The choices that a job makes about learning.
#pragma once

// How token losses are weighed in an update.
typedef enum {
    AGGREGATE_TOKEN_MEAN,    // every token alike
    AGGREGATE_SEQUENCE_MEAN, // every sample alike
    AGGREGATE_CONSTANT,      // the sum, over samples × the limit on new tokens
} Aggregation;

// Whose standard deviation divides an advantage.
typedef enum { SCALE_BY_GROUP, SCALE_BY_BATCH, SCALE_NONE } AdvantageScale;

typedef enum { SCHEDULE_CONSTANT, SCHEDULE_LINEAR, SCHEDULE_COSINE } ScheduleKind;
