#include "tests/kernels/texts.h"

#include "kernels/formulas.h"
#include "tests/kernels/cases.h"

enum { PAGE_SPACING = PAGE_TOKENS + 3 };

typedef struct {
    Presentation how;
    Presented result;
    int32_t *positions, *slots, *pages, *page_order;
    Sequence *sequences;
} Builder;

// Lists pages for `keys` keys, and returns where the list starts.
static int32_t add_pages(Builder *builder, int32_t keys, int32_t first_row) {
    int32_t *count = &builder->result.batch.page_count, start = *count;
    for (int32_t key = 0; key < keys; key += PAGE_TOKENS, ++*count)
        builder->pages[*count] =
            builder->how.scattered ? builder->page_order[*count] * PAGE_SPACING + 1 : first_row + key;
    return start;
}

// Adds the sequences for one part, which `whole` describes with first_row among all parts.
static void add_chunks(Builder *builder, Sequence whole) {
    Batch *batch = &builder->result.batch;
    int32_t chunk = builder->how.chunk ? builder->how.chunk : whole.rows;
    for (int32_t first = 0; first < whole.rows; first += chunk) {
        if (first / chunk % (builder->how.skip + 1) && first + chunk < whole.rows)
            continue;
        Sequence sequence = whole;
        sequence.first_row = batch->rows;
        sequence.rows = SMALLER(chunk, whole.rows - first);
        sequence.length = whole.length - whole.rows + first + sequence.rows;
        builder->sequences[batch->sequence_count++] = sequence;
        for (int32_t i = 0; i < sequence.rows; i++, batch->rows++) {
            builder->positions[batch->rows] = sequence.length - sequence.rows + i;
            builder->slots[batch->rows] =
                key_slot(&sequence, builder->pages, builder->positions[batch->rows]);
            builder->result.row_sources[batch->rows] = whole.first_row + first + i;
        }
    }
    batch->length_limit = LARGER(batch->length_limit, whole.length);
}

static Builder start_building(const TextPart *parts, int32_t count, Presentation how) {
    int32_t rows = 0, pages = 0, prompt = 0;
    for (int32_t i = 0; i < count; i++) {
        prompt = parts[i].answers ? prompt : parts[i].rows;
        rows += parts[i].rows;
        pages += CEIL_DIV(parts[i].rows, PAGE_TOKENS) +
                 (parts[i].answers && how.unshared ? CEIL_DIV(prompt, PAGE_TOKENS) : 0);
    }
    Builder builder = {how,
                       .positions = HOST(int32_t, rows),
                       HOST(int32_t, rows),
                       HOST(int32_t, pages),
                       random_order(pages),
                       HOST(Sequence, rows)};
    Presented *result = &builder.result;
    result->batch = (Batch){
        .tokens = HOST(int32_t, rows), builder.positions, builder.slots, builder.sequences, builder.pages};
    result->slot_count = how.scattered ? pages * PAGE_SPACING : rows;
    result->row_sources = HOST(int32_t, rows);
    result->slot_sources = HOST(int32_t, result->slot_count);
    memset(result->slot_sources, 0xff, result->slot_count * sizeof(int32_t));
    return builder;
}

Presented present_texts(const TextPart *parts, int32_t count, Presentation how) {
    REQUIRE(how.scattered || !how.unshared);
    Builder builder = start_building(parts, count, how);
    Sequence prompt = {0};
    for (int32_t i = 0, row = 0; i < count; row += parts[i++].rows) {
        int32_t before = parts[i].answers ? prompt.rows : 0;
        Sequence whole = {row, parts[i].rows, before + parts[i].rows, before};
        whole.prefix_pages = how.unshared ? add_pages(&builder, before, row) : before ? prompt.own_pages : 0;
        whole.own_pages = add_pages(&builder, whole.length - whole.prefix_length, row);
        if (!parts[i].answers) {
            for (int32_t next = i + 1; !how.scattered && next < count && parts[next].answers; next++)
                whole.follower_rows += parts[next].rows;
            prompt = whole;
        }
        for (int32_t key = how.unshared ? 0 : before; key < whole.length; key++)
            builder.result.slot_sources[key_slot(&whole, builder.pages, key)] =
                key < before ? prompt.first_row + key : row + key - before;
        add_chunks(&builder, whole);
    }
    return builder.result;
}

Presented slice_of(Presented whole, int32_t first, int32_t end) {
    Sequence *sequences = HOST(Sequence, whole.batch.sequence_count);
    int32_t count = 0;
    for (int32_t i = 0; i < whole.batch.sequence_count; i++) {
        Sequence s = whole.batch.sequences[i];
        int32_t from = LARGER(s.first_row, first), to = SMALLER(s.first_row + s.rows, end);
        s.length -= s.first_row + s.rows - to;
        s.follower_rows = SMALLER(s.follower_rows, end - to);
        s.first_row = from - first;
        s.rows = to - from;
        if (s.rows > 0)
            sequences[count++] = s;
    }
    Presented slice = whole;
    slice.batch.rows = end - first;
    slice.batch.sequences = sequences;
    slice.batch.sequence_count = count;
    slice.batch.positions += first;
    slice.batch.slots += first;
    slice.batch.earlier_slots = first;
    slice.row_sources += first;
    slice.slot_sources = memcpy(HOST(int32_t, whole.slot_count), whole.slot_sources, end * sizeof(int32_t));
    memset(slice.slot_sources + end, 0xff, (whole.slot_count - end) * sizeof(int32_t));
    return slice;
}

TokenRows upload_token_rows(Device *device, const int32_t *tokens, int32_t rows, int32_t vocab) {
    int32_t *distinct = HOST(int32_t, rows), *starts = HOST(int32_t, rows + 1), *sorted = HOST(int32_t, rows);
    int32_t count = 0, placed = 0;
    for (int32_t token = 0; token < vocab; token++) {
        for (int32_t row = 0; row < rows; row++)
            if (tokens[row] == token)
                sorted[placed++] = row;
        if (placed > starts[count]) {
            distinct[count++] = token;
            starts[count] = placed;
        }
    }
    return (TokenRows){count, test_upload(device, distinct, count * sizeof(int32_t)),
                       test_upload(device, starts, (count + 1) * sizeof(int32_t)),
                       test_upload(device, sorted, rows * sizeof(int32_t))};
}
