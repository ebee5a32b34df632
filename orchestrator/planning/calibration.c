#include "orchestrator/planning/calibration.h"

#include "base/clock.h"
#include "model/batch_builder.h"

#include <math.h>
#include <time.h>

enum { HEADS = 8, KV_HEADS = 2, HEAD_DIM = 64, FEW_ROWS = 8, TINY_KERNELS = 200 };

// Three buffers of zeros, each large enough for any probe.
typedef struct {
    Device *device;
    int32_t rows, width; // of activations
    int32_t long_rows;   // of a matrix that is too large for the caches
    char *a, *b, *out;
    Batch batch;
} Bench;

// A CPU's one thread is timed by its own clock, so that a busy machine does not end up in the cache.
static double time_on(const Device *device) {
    struct timespec time;
    if (device->kind != DEVICE_CPU || clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0)
        return clock_now();
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// The best of a few, since other work on the machine can only add to it.
static double time_of(void (*probe)(const Bench *), const Bench *bench) {
    const double patience = 0.02;
    double best = INFINITY, began = time_on(bench->device);
    for (int32_t round = 0; round < 3 || (round < 20 && time_on(bench->device) < began + patience); round++) {
        double start = time_on(bench->device);
        probe(bench);
        bench->device->ops->wait(bench->device);
        best = fmin(best, time_on(bench->device) - start);
    }
    return fmax(best, 1e-9);
}

static void multiply(const Bench *bench, int32_t m, int32_t n) {
    int32_t k = bench->width;
    Matmul product = {MATMUL_FORWARD, m, n, k, bench->a, bench->b, bench->out, k, k, n};
    bench->device->ops->matmul(bench->device, &product);
}

static void probe_matrix(const Bench *bench) {
    multiply(bench, bench->rows, bench->width);
}

static void probe_memory(const Bench *bench) {
    multiply(bench, FEW_ROWS, bench->long_rows);
}

static void normalise(const Bench *bench, int32_t rows) {
    Norm norm = {rows, bench->width, 1e-5F, (float *)bench->a, bench->b};
    bench->device->ops->norm(bench->device, bench->out, &norm);
}

static void probe_stream(const Bench *bench) {
    normalise(bench, bench->rows);
    bench->device->ops->swiglu(bench->device, bench->out, bench->a, bench->rows, bench->width);
}

static void probe_kernels(const Bench *bench) {
    for (int32_t i = 0; i < TINY_KERNELS; i++)
        normalise(bench, 1);
}

static void probe_attention(const Bench *bench) {
    Attention attention = {{HEADS, KV_HEADS, HEAD_DIM},
                           bench->a,
                           {bench->b, bench->rows},
                           bench->out,
                           (float *)bench->out + (size_t)bench->rows * HEADS * HEAD_DIM};
    bench->device->ops->attention(bench->device, &attention, &bench->batch);
}

static double attention_rate(Bench *bench, void *staging, BatchLimits limits) {
    BatchBuilder builder = {0};
    int32_t *tokens = NEW(int32_t, bench->rows), length = limits.length, texts = bench->rows / length;
    for (int32_t text = 0; text < texts; text++) {
        Sequence sequence = {
            .rows = length, .length = length, .own_pages = batch_add_pages_in_place(&builder, length)};
        batch_add_sequence(&builder, sequence, tokens);
    }
    Batch host = batch_view(&builder, limits);
    bench->batch =
        bench->device->ops->stage(bench->device, staging, &host, (HeadShape){HEADS, KV_HEADS, HEAD_DIM});
    double seconds = time_of(probe_attention, bench);
    batch_free(&builder);
    free(tokens);
    return 4.0 * HEADS * HEAD_DIM * bench->rows * length / 2 / seconds;
}

// Each product pays for both its arithmetic and its weights, so two of them give the two rates.
static void solve_products(Rates *rates, const Bench *bench) {
    double operand = (double)dtype_size(bench->device->operand), width = bench->width;
    double square = time_of(probe_matrix, bench) / (width * width);
    double thin = time_of(probe_memory, bench) / (width * bench->long_rows);
    double per_row = fmax(square - thin, square / 2) / (bench->rows - FEW_ROWS); // of one weight
    rates->matrix_flops = 2 / per_row;
    rates->memory_bandwidth = operand / fmax(thin - FEW_ROWS * per_row, thin / 4);
}

bool calibration_measure(Rates *rates, Device *device) {
    Bench bench =
        device->kind == DEVICE_CUDA ? (Bench){device, 16384, 4096, 65536} : (Bench){device, 384, 768, 16384};
    BatchLimits limits = {bench.rows, bench.rows, bench.rows,
                          .length = device->kind == DEVICE_CUDA ? 1024 : 128};
    size_t operand = dtype_size(device->operand), values = (size_t)bench.rows * (size_t)bench.width;
    size_t small = 2 * sizeof(float) * values,
           large = operand * (size_t)bench.long_rows * (size_t)bench.width;
    size_t bytes =
        2 * small + large + device->ops->staged_bytes((HeadShape){HEADS, KV_HEADS, HEAD_DIM}, limits);
    char *memory = device->ops->allocate(device, bytes);
    if (!memory)
        return false;
    device->ops->fill(device, memory, 0, bytes);
    bench.a = memory;
    bench.out = memory + small;
    bench.b = memory + 2 * small;
    solve_products(rates, &bench);
    rates->stream_bandwidth =
        (double)(values * (sizeof(float) + 4 * operand)) / time_of(probe_stream, &bench);
    rates->kernel_seconds = time_of(probe_kernels, &bench) / TINY_KERNELS;
    rates->attention_flops = attention_rate(&bench, bench.b + large, limits);
    device->ops->release(device, memory);
    return true;
}
