// Memory and replay.
#include "tests/kernels/cases.h"

void memory_is_aligned_filled_and_bounded(Device *device) {
    const size_t sizes[] = {3, 1000, (5 << 20) + 3};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t size = sizes[i];
        describe("%zu bytes", size);
        uint8_t *memory = test_poisoned(device, size);
        ck_assert_uint_eq((uintptr_t)memory % 256, 0);
        device->ops->fill(device, memory + 1, 7, size - 2);
        const uint8_t *got = test_download(device, memory, size);
        for (size_t at = 0; at < size; at++)
            EXPECT(got[at] == (at == 0 || at == size - 1 ? 0xff : 7), "byte %zu is %d", at, got[at]);
    }
    size_t free_bytes = device->ops->free_bytes(device);
    ck_assert(free_bytes > 1 << 20 && free_bytes < (size_t)1 << 46);
    // A sanitizer for GPUs would count the refusal as an error.
    if (device->kind == DEVICE_CPU)
        ck_assert_ptr_null(device->ops->allocate(device, (size_t)1 << 50));
}

// The block can be pinned again, and keeps its contents when it is unpinned.
void downloads_reach_pinned_memory(Device *device) {
    enum { BYTES = 4 << 20, ALIGNMENT = 1 << 16 };
    uint8_t *memory = test_poisoned(device, BYTES), *host = aligned_alloc(ALIGNMENT, BYTES);
    for (int round = 1; round <= 2; round++) {
        device->ops->fill(device, memory, round, BYTES);
        ck_assert(device->ops->pin(device, host, BYTES));
        device->ops->download(device, host, memory, BYTES);
        device->ops->unpin(device, host);
        for (size_t at = 0; at < BYTES; at++)
            EXPECT(host[at] == round, "byte %zu is %d", at, host[at]);
    }
    free(host);
}

// Nothing waits between the steps, so any that overtook another would show.
void a_host_block_serves_as_device_memory(Device *device) {
    enum { VALUES = 1 << 20, BYTES = VALUES * sizeof(float) };
    const DeviceOps *ops = device->ops;
    float *first = random_floats(VALUES, 1), *second = random_floats(VALUES, 1),
          *wanted = HOST(float, VALUES);
    float *term = test_upload_floats(device, second, VALUES), *fetched = test_poisoned_floats(device, VALUES);
    for (int at = 0; at < VALUES; at++)
        wanted[at] = first[at] + second[at];
    HostBlock block = ops->allocate_host(device, 2 * (size_t)BYTES);
    ck_assert_ptr_nonnull(block.base);
    float *sum = (float *)block.base, *zeros = sum + VALUES;
    ops->fill(device, block.base, 0xff, block.bytes);
    ops->upload(device, sum, first, BYTES);
    ops->fill(device, zeros, 0, BYTES);
    ops->add_parts(device, sum, term, sum, 2, VALUES, VALUES);
    ops->fetch(device, fetched, sum, BYTES);
    ops->await_fetches(device);
    ops->add_parts(device, zeros, NULL, fetched, 1, 0, VALUES);
    expect_same_bits("copy", test_download_floats(device, zeros, VALUES), wanted, VALUES);
    ops->release_host(device, block);
}

enum { COUNT = 100 };

typedef struct {
    Device *device;
    float *sum;
    float *term;
    int times;
} Additions;

static void add_terms(void *context) {
    Additions *work = context;
    for (int i = 0; i < work->times; i++)
        work->device->ops->add_parts(work->device, work->sum, work->sum, work->term, 1, 0, COUNT);
}

void replay_repeats_work_on_new_contents(Device *device) {
    float *wanted = HOST(float, COUNT);
    float *sum = test_upload_floats(device, wanted, COUNT), *term = test_poisoned_floats(device, COUNT);
    for (int round = 0; round < 6; round++) {
        describe("round %d", round);
        Additions work = {device, sum, term, 1 + round % 2};
        float *values = random_operands(device, COUNT, 1);
        device->ops->upload(device, term, values, COUNT * sizeof(float));
        device->ops->replay(device, (uint64_t)work.times, add_terms, &work);
        for (int i = 0; i < work.times * COUNT; i++)
            wanted[i % COUNT] += values[i % COUNT];
        expect_same_bits("sum", test_download_floats(device, sum, COUNT), wanted, COUNT);
    }
}

void counts_of_zero_do_nothing(Device *device) {
    const DeviceOps *ops = device->ops;
    enum { WIDTH = 64, BYTES = 1024 };
    void *any = test_poisoned(device, BYTES);
    Norm norm = {0, WIDTH, 1e-6F, any, any};
    Logits logits = {0, VOCAB_BLOCK, VOCAB_BLOCK, 1, any, any};
    ops->fill(device, any, 0, 0);
    ops->matmul(device, &(Matmul){MATMUL_FORWARD, 0, WIDTH, WIDTH, any, any, any, WIDTH, WIDTH, WIDTH});
    ops->embed(device, any, any, (Span){0}, any, 0, WIDTH);
    ops->embed_backward(device, any, any, (TokenRows){0, any, any, any}, WIDTH);
    ops->norm(device, any, &norm);
    ops->swiglu(device, any, any, 0, WIDTH);
    ops->swiglu_backward(device, any, any, any, 0, WIDTH);
    ops->gather(device, any, any, any, 0, WIDTH);
    ops->scatter(device, any, any, any, 0, WIDTH);
    ops->softmax_blocks(device, &logits);
    ops->sample(device, any, &logits, any, (Truncation){0, 1});
    ops->score(device, any, &logits, any);
    ops->loss(device, any, any, any, 0, (LossSettings){0});
    ops->logits_backward(device, any, &logits, any, any, any);
    ops->narrow(device, any, any, 0);
    ops->accumulate(device, &(Accumulation){any, any, 0, 0, any, 1}, 1, false);
    ops->add_sums(device, &(Accumulation){any, any, 0, 0, any}, 1, 0);
    ops->adamw(device, &(AdamState){{0}, any, any, any, any, any, any}, (AdamStep){0});
    ops->initialize(device, any, (Region){0, WIDTH, 0, WIDTH}, 1, 0, 1);
    ops->stats_sums(device, any, any, 0, 1);
    ops->stats_hash_bytes(device, any, any, DTYPE_SIGNED8, (Region){0, WIDTH, 0, WIDTH});
    ops->stats_hash(device, any, any, (Region){0, WIDTH, 0, WIDTH});
    const uint8_t *got = test_download(device, any, BYTES);
    for (int at = 0; at < BYTES; at++)
        EXPECT(got[at] == 0xff, "byte %d was written", at);
}

void a_download_in_halves_ignores_later_work(Device *device) {
    const int32_t mixed[] = {~2, 7, ~0, 0}, drawn[] = {10, 11, 12}, wanted[] = {12, 7, 10, 0};
    int32_t *tokens = test_upload(device, mixed, sizeof mixed), got[LENGTH(mixed)];
    device->ops->resolve_tokens(device, tokens, test_upload(device, drawn, sizeof drawn), LENGTH(mixed));
    device->ops->download_begin(device, tokens, sizeof got);
    device->ops->fill(device, tokens, 0, sizeof got);
    device->ops->download_end(device, got, sizeof got);
    ck_assert_mem_eq(got, wanted, sizeof got);
}
