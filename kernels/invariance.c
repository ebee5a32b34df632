#include "kernels/invariance.h"

#include "base/arena.h"
#include "base/memory.h"

// Every variant writes over the whole GEMM's results, which must then hash as they did.
typedef struct {
    Device *device;
    Matmul gemm;
    Epilogue epilogue;
    Logits logits;
    float *inputs, *results; // each a run of the block
    size_t input_bytes, result_bytes;
    TensorStats *stats;
} Bench;

static void place(Bench *bench, GemmTrial t, Arena *arena) {
    size_t operand = dtype_size(bench->device->operand), outputs = (size_t)t.m * (size_t)t.n;
    bool is_forward = t.form == MATMUL_FORWARD;
    bench->gemm = (Matmul){t.form,
                           t.m,
                           t.n,
                           t.k,
                           .a_stride = t.form == MATMUL_WEIGHT_GRADIENT ? t.m : t.k,
                           .b_stride = is_forward ? t.k : t.n,
                           .out_stride = t.n,
                           .wide = t.wide};
    bench->epilogue = (Epilogue){t.epilogue, .is_last_reader = !is_forward, .logits = &bench->logits};
    bench->gemm.a = bench->inputs = arena_take(arena, operand * (size_t)t.m * (size_t)t.k);
    bench->gemm.b = arena_take(arena, operand * (size_t)t.n * (size_t)t.k);
    bench->epilogue.gate_up =
        arena_take(arena, t.epilogue == EPILOGUE_SWIGLU_BACKWARD ? operand * 2 * outputs : 0);
    bench->input_bytes = arena->used;

    bench->gemm.out = bench->results = arena_take(arena, (t.wide ? sizeof(float) : operand) * outputs);
    const size_t epilogue_bytes[] = {[EPILOGUE_SWIGLU] = operand * outputs / 2,
                                     [EPILOGUE_SWIGLU_BACKWARD] = operand * outputs * 2,
                                     [EPILOGUE_SOFTMAX_BLOCKS] =
                                         sizeof(BlockSoftmax) * outputs / VOCAB_BLOCK};
    bench->epilogue.out = arena_take(arena, epilogue_bytes[t.epilogue]);
    bench->logits = (Logits){t.m, t.n, t.n, 1, bench->results, bench->epilogue.out};
    bench->result_bytes = arena->used - bench->input_bytes;

    bench->gemm.addend = t.adds ? TAKE(arena, float, outputs) : NULL;
    bench->stats = TAKE(arena, TensorStats, 1);
}

static void randomize(Device *device, float *values, int64_t first, int64_t count) {
    device->ops->initialize(device, values, (Region){1, count, first, count}, 1, 0, 0.125F);
}

// Operands are drawn as fp32, where the results will lie.
static void fill_inputs(const Bench *bench) {
    Device *device = bench->device;
    size_t operand = dtype_size(device->operand);
    int64_t count = (int64_t)(bench->input_bytes / operand),
            piece = (int64_t)(bench->result_bytes / sizeof(float));
    for (int64_t first = 0; first < count; first += piece) {
        randomize(device, bench->results, first, SMALLER(piece, count - first));
        device->ops->narrow(device, (char *)bench->inputs + (size_t)first * operand, bench->results,
                            SMALLER(piece, count - first));
    }
    device->ops->fill(device, bench->results, 0, bench->result_bytes);
    if (bench->gemm.addend)
        randomize(device, (float *)bench->gemm.addend, count, (int64_t)bench->gemm.m * bench->gemm.n);
}

static uint64_t hash_results(const Bench *bench) {
    Device *device = bench->device;
    int64_t words = (int64_t)(bench->result_bytes / sizeof(float));
    TensorStats stats;
    device->ops->fill(device, bench->stats, 0, sizeof stats);
    device->ops->stats_hash(device, bench->stats, bench->results, (Region){1, words, 0, words});
    device->ops->download(device, &stats, bench->stats, sizeof stats);
    return stats.hash;
}

// Of the first m rows and n columns. Only whole rows have an epilogue.
static uint64_t hash_after(Bench *bench, int32_t m, int32_t n) {
    Matmul part = bench->gemm;
    part.m = bench->logits.rows = m;
    part.n = n;
    matmul_with_epilogue(bench->device, &part, n == bench->gemm.n ? &bench->epilogue : &(Epilogue){0});
    return hash_results(bench);
}

// Where a shard holds several leaves, another kernel computes each than where it holds one.
static uint64_t hash_as_leaf(Bench *bench) {
    Matmul leaf = bench->gemm;
    leaf.leaves = &(Leaves){1, {{{0, leaf.k}}}};
    leaf.parts = 1;
    bench->device->ops->matmul(bench->device, &leaf);
    return hash_results(bench);
}

static int32_t first_part(int32_t size, int32_t parts) {
    return SMALLER(ROUND_UP(CEIL_DIV(size, parts), 8), size);
}

static bool variants_agree(Bench *bench, GemmTrial t) {
    static const int32_t batches[] = {1, 2, 4, 8, 24, 64, 96, 160, 256, 384, 512, 1000};
    bench->device->ops->matmul(bench->device, &bench->gemm);
    epilogue_run(bench->device, &bench->epilogue, bench->gemm.out, t.m, t.n);
    uint64_t wanted = hash_results(bench);
    bool same = hash_after(bench, t.m, t.n) == wanted && (!t.is_leaf || hash_as_leaf(bench) == wanted);
    for (size_t i = 0; same && t.form == MATMUL_FORWARD && i < LENGTH(batches) && batches[i] < t.m; i++)
        same = hash_after(bench, batches[i], t.n) == wanted;
    for (int32_t parts = 2; same && parts <= t.m_parts; parts++)
        same = t.m_parts % parts != 0 || hash_after(bench, first_part(t.m, parts), t.n) == wanted;
    for (int32_t parts = 2; same && parts <= t.n_parts; parts++)
        same = t.n_parts % parts != 0 || hash_after(bench, t.m, first_part(t.n, parts)) == wanted;
    return same;
}

bool gemm_is_invariant(Device *device, GemmTrial trial) {
    if (trial.m == 0 || trial.n == 0 || trial.k == 0)
        return true;
    Bench bench = {device};
    Arena arena = {0};
    place(&bench, trial, &arena);
    arena = (Arena){device->ops->allocate(device, arena.used), .capacity = arena.used};
    if (!arena.base)
        return true;
    place(&bench, trial, &arena);
    fill_inputs(&bench);
    bool same = variants_agree(&bench, trial);
    device->ops->release(device, arena.base);
    return same;
}
