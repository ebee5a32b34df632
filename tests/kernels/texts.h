// Prompts with their answers, and the many batches that can present the same rows to a device.
#pragma once

#include "kernels/device.h"

typedef struct {
    int32_t rows;
    bool answers; // the last part that does not is its prefix
} TextPart;

// How a batch presents the parts. All zeros is a batch for training.
typedef struct {
    bool scattered; // pages lie unaligned, in a random order, with unused slots between them
    bool unshared;  // each answer has the prompt's keys again, in a prefix of its own
    int32_t chunk;  // the most rows of a sequence; 0 keeps parts whole
    int32_t skip;   // chunks left out after each one; a part's last chunk is always there
} Presentation;

typedef struct {
    Batch batch; // on the host
    int64_t slot_count;
    int32_t *row_sources;  // [batch.rows] each row's index among the rows of all parts
    int32_t *slot_sources; // [slot_count] the same for each slot's key, or -1
} Presented;

// Its memory lasts until the device is closed.
Presented present_texts(const TextPart *parts, int32_t count, Presentation how);

// Rows [first, end) of a batch for training, as a slice of it.
Presented slice_of(Presented whole, int32_t first, int32_t end);

TokenRows upload_token_rows(Device *device, const int32_t *tokens, int32_t rows, int32_t vocab);
