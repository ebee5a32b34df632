#include "orchestrator/planner/calibration.h"

#include "base/clock.h"
#include "model/batch_builder.h"
#include "orchestrator/planner/cost/pass_cost.h"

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

static void multiply(const Bench *bench, int32_t m, int32_t n) {
    int32_t k = bench->width;
    Matmul gemm = {MATMUL_FORWARD, m, n, k, bench->a, bench->b, bench->out, k, k, n};
    bench->device->ops->matmul(bench->device, &gemm);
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

// The large matrix serves as weights, two moments and a gradient.
static int64_t state_count(const Bench *bench) {
    return (int64_t)dtype_size(bench->device->operand) * bench->long_rows * bench->width /
           (int64_t)sizeof(float[4]);
}

static void probe_state(const Bench *bench) {
    int64_t count = state_count(bench);
    float *sets = (float *)bench->b;
    AdamState state = {.region = {1, count, 0, count},
                       .master = sets,
                       .first_moment = sets + count,
                       .second_moment = sets + 2 * count,
                       .gradient = (const int32_t *)sets + 3 * count,
                       .weights = bench->device->operand == DTYPE_F32 ? (void *)sets : bench->out};
    bench->device->ops->adamw(bench->device, &state, (AdamStep){.epsilon = 1});
}

enum { PROBE_MATRIX, PROBE_MEMORY, PROBE_STATE, PROBE_STREAM, PROBE_KERNELS, PROBE_ATTENTION, PROBES };

// Other work on the machine can only add to a time, so each is the best of several. The probes take turns,
// since a core that shares its units with another is slow for tenths of a second at a stretch.
static void time_probes(double *seconds, const Bench *bench) {
    static void (*const probes[PROBES])(const Bench *) = {probe_matrix, probe_memory,  probe_state,
                                                          probe_stream, probe_kernels, probe_attention};
    const double patience = bench->device->kind == DEVICE_CPU ? 0.6 : 0.1, began = time_on(bench->device);
    for (int32_t round = 0; round < 3 || time_on(bench->device) < began + patience; round++) {
        for (int32_t i = 0; i < PROBES; i++) {
            double start = time_on(bench->device);
            probes[i](bench);
            bench->device->ops->wait(bench->device);
            double taken = fmax(time_on(bench->device) - start, 1e-9);
            seconds[i] = round == 0 ? taken : fmin(seconds[i], taken);
        }
    }
}

// The builder holds what the batch points to.
static void stage_texts(Bench *bench, BatchBuilder *builder, void *staging, BatchLimits limits) {
    int32_t *tokens = NEW(int32_t, bench->rows), length = limits.length;
    for (int32_t text = 0; text < bench->rows / length; text++) {
        Sequence sequence = {.rows = length,
                             .length = length,
                             .own_pages = batch_add_page_run(builder, text * length, length)};
        batch_add_sequence(builder, sequence, tokens);
    }
    Batch host = batch_view(builder, limits);
    bench->batch =
        bench->device->ops->stage(bench->device, staging, &host, (HeadShape){HEADS, KV_HEADS, HEAD_DIM});
    free(tokens);
}

// A GEMM takes the longer of its arithmetic and the reading of its weights, and what is not hidden of the
// shorter: see orchestrator/planner/cost/pass_cost.h. One GEMM of each sort gives the two rates.
static void solve_gemm_rates(Rates *rates, const Bench *bench, const double *seconds) {
    double width = bench->width, shown = 1 - weights_overlap(bench->device->kind);
    double square = seconds[PROBE_MATRIX] / (width * width); // for one weight
    double thin = seconds[PROBE_MEMORY] / (width * bench->long_rows);
    double per_row = fmax(square - shown * thin, square / 2) / (bench->rows - shown * shown * FEW_ROWS);
    rates->matrix_flops = 2 / per_row;
    rates->memory_bandwidth =
        operand_bytes(bench->device->kind) / fmax(thin - shown * FEW_ROWS * per_row, thin / 4);
}

static Rates rates_of(const Bench *bench, const double *seconds, int32_t text_length) {
    double operand = (double)dtype_size(bench->device->operand);
    double state_bytes =
        sizeof(float[8]) + (operand < sizeof(float) ? operand : 0); // four read, four written
    Rates rates = {.attention_flops =
                       4.0 * HEADS * HEAD_DIM * bench->rows * text_length / 2 / seconds[PROBE_ATTENTION],
                   .stream_bandwidth =
                       (sizeof(float) + 4 * operand) * bench->rows * bench->width / seconds[PROBE_STREAM],
                   .kernel_seconds = seconds[PROBE_KERNELS] / TINY_KERNELS,
                   .state_bandwidth = state_bytes * (double)state_count(bench) / seconds[PROBE_STATE]};
    solve_gemm_rates(&rates, bench, seconds);
    return rates;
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
    BatchBuilder builder = {0};
    stage_texts(&bench, &builder, bench.b + large, limits);
    double seconds[PROBES];
    time_probes(seconds, &bench);
    *rates = rates_of(&bench, seconds, limits.length);
    batch_free(&builder);
    device->ops->release(device, memory);
    return true;
}
