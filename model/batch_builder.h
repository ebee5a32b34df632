// Puts a Batch together on the host.
#pragma once

#include "base/memory.h"
#include "kernels/batch.h"

// All zeros is an empty one.
typedef struct {
    VECTOR(int32_t) tokens, positions, slots, pages;
    VECTOR(Sequence) sequences;
    int32_t earlier_slots; // see Batch
} BatchBuilder;

void batch_clear(BatchBuilder *builder);
void batch_free(BatchBuilder *builder);

// Each adds a page list, and returns where it starts.
int32_t batch_add_pages(BatchBuilder *builder, const int32_t *first_slots, int32_t count);
// For keys that lie in consecutive slots.
int32_t batch_add_page_run(BatchBuilder *builder, int32_t first_slot, int32_t keys);

// Adds a sequence, whose page lists are already there, and sets its first_row.
void batch_add_sequence(BatchBuilder *builder, Sequence sequence, const int32_t *tokens);

// Valid until the builder changes.
Batch batch_view(const BatchBuilder *builder, BatchLimits limits);
