#include "model/batch_builder.h"

#include "kernels/formulas.h"

void batch_clear(BatchBuilder *builder) {
    builder->tokens.count = builder->positions.count = builder->slots.count = 0;
    builder->pages.count = builder->sequences.count = 0;
    builder->earlier_slots = 0;
}

void batch_free(BatchBuilder *builder) {
    free(builder->tokens.items);
    free(builder->positions.items);
    free(builder->slots.items);
    free(builder->pages.items);
    free(builder->sequences.items);
    *builder = (BatchBuilder){0};
}

int32_t batch_add_pages(BatchBuilder *builder, const int32_t *first_slots, int32_t count) {
    int32_t start = (int32_t)builder->pages.count;
    for (int32_t i = 0; i < count; i++)
        PUSH(&builder->pages, first_slots[i]);
    return start;
}

int32_t batch_add_page_run(BatchBuilder *builder, int32_t first_slot, int32_t keys) {
    int32_t start = (int32_t)builder->pages.count;
    for (int32_t key = 0; key < keys; key += PAGE_TOKENS)
        PUSH(&builder->pages, first_slot + key);
    return start;
}

void batch_add_sequence(BatchBuilder *builder, Sequence sequence, const int32_t *tokens) {
    REQUIRE(sequence.rows > 0 && sequence.length - sequence.rows >= sequence.prefix_length);
    sequence.first_row = (int32_t)builder->tokens.count;
    for (int32_t row = 0; row < sequence.rows; row++) {
        int32_t position = sequence.length - sequence.rows + row;
        PUSH(&builder->tokens, tokens[row]);
        PUSH(&builder->positions, position);
        PUSH(&builder->slots, key_slot(&sequence, builder->pages.items, position));
    }
    PUSH(&builder->sequences, sequence);
}

Batch batch_view(const BatchBuilder *builder, BatchLimits limits) {
    Batch batch = {.rows = (int32_t)builder->tokens.count,
                   .sequence_count = (int32_t)builder->sequences.count,
                   .page_count = (int32_t)builder->pages.count,
                   .length_limit = limits.length,
                   .tokens = builder->tokens.items,
                   .positions = builder->positions.items,
                   .slots = builder->slots.items,
                   .sequences = builder->sequences.items,
                   .pages = builder->pages.items,
                   .earlier_slots = builder->earlier_slots};
    REQUIRE(batch.rows <= limits.rows && batch.sequence_count <= limits.sequences);
    REQUIRE(batch.page_count <= limits.pages);
    for (int32_t i = 0; i < batch.sequence_count; i++)
        REQUIRE(batch.sequences[i].length <= limits.length);
    return batch;
}
