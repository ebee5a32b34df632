#include "tests/kernels/cases.h"

typedef struct {
    int32_t m, n, k;
} Size;

static const Size sizes[] = {{1, 64, 64},    {3, 7, 5},      {17, 200, 577}, {64, 50, 96},
                             {128, 97, 130}, {129, 193, 33}, {530, 70, 300}, {45, 401, 1}};

// Dense on the host. On the device, NaN lies between the rows and nothing after the last.
typedef struct {
    int64_t rows, cols, stride;
    float *host;
    void *device;
} Matrix;

static size_t extent(Matrix matrix) {
    return (size_t)((matrix.rows - 1) * matrix.stride + matrix.cols);
}

static int64_t stride_for(const Device *device, int64_t cols) {
    return (device->kind == DEVICE_CUDA ? ROUND_UP(cols, 8) : cols) + 8;
}

static Matrix upload_matrix(Device *device, float *host, int64_t rows, int64_t cols, bool wide) {
    Matrix matrix = {rows, cols, stride_for(device, cols), host};
    float *spaced = HOST(float, extent(matrix));
    for (int64_t at = 0; at < (int64_t)extent(matrix); at++)
        spaced[at] =
            at % matrix.stride < cols ? matrix.host[at / matrix.stride * cols + at % matrix.stride] : NAN;
    matrix.device = wide ? test_upload_floats(device, spaced, extent(matrix))
                         : test_upload_operand(device, spaced, extent(matrix));
    return matrix;
}

static Matrix random_matrix(Device *device, int64_t rows, int64_t cols, bool wide) {
    return upload_matrix(device, random_operands(device, (size_t)(rows * cols), 1), rows, cols, wide);
}

static float *download_matrix(Device *device, Matrix matrix, bool wide) {
    const float *spaced = wide ? test_download_floats(device, matrix.device, extent(matrix))
                               : test_download_operand(device, matrix.device, extent(matrix));
    float *dense = HOST(float, (size_t)(matrix.rows * matrix.cols));
    for (int64_t at = 0; at < (int64_t)extent(matrix); at++) {
        if (at % matrix.stride < matrix.cols)
            dense[at / matrix.stride * matrix.cols + at % matrix.stride] = spaced[at];
        else
            EXPECT(isnan(spaced[at]), "the gap after row %d was written", (int)(at / matrix.stride));
    }
    return dense;
}

typedef struct {
    Matmul gemm;
    Matrix a, b;
} Problem;

static Problem random_problem(Device *device, MatmulForm form, Size size) {
    bool a_transposed = form == MATMUL_WEIGHT_GRADIENT;
    describe("form %d, m %d, n %d, k %d", form, size.m, size.n, size.k);
    Matrix a = a_transposed ? random_matrix(device, size.k, size.m, false)
                            : random_matrix(device, size.m, size.k, false);
    Matrix b = form == MATMUL_FORWARD ? random_matrix(device, size.n, size.k, false)
                                      : random_matrix(device, size.k, size.n, false);
    return (Problem){{form, size.m, size.n, size.k, a.device, b.device, NULL, a.stride, b.stride}, a, b};
}

static float *multiply_into(Device *device, Matmul gemm, Matrix out, bool wide) {
    gemm.out = out.device;
    gemm.out_stride = out.stride;
    gemm.wide = wide;
    device->ops->matmul(device, &gemm);
    return download_matrix(device, out, wide);
}

static float *multiply(Device *device, Matmul gemm, bool wide) {
    Matrix out = {(int64_t)gemm.m * (gemm.leaves ? gemm.parts : 1), gemm.n, stride_for(device, gemm.n)};
    out.device =
        wide ? test_poisoned_floats(device, extent(out)) : test_poisoned_operand(device, extent(out));
    return multiply_into(device, gemm, out, wide);
}

static double *reference_product(const Problem *problem) {
    MatmulForm form = problem->gemm.form;
    int64_t m = problem->gemm.m, n = problem->gemm.n, k = problem->gemm.k;
    double *out = HOST(double, (size_t)(m * n));
    for (int64_t row = 0; row < m; row++)
        for (int64_t i = 0; i < k; i++) {
            double left = problem->a.host[form == MATMUL_WEIGHT_GRADIENT ? i * m + row : row * k + i];
            for (int64_t col = 0; col < n; col++)
                out[row * n + col] +=
                    left * problem->b.host[form == MATMUL_FORWARD ? col * k + i : i * n + col];
        }
    return out;
}

void matmul_matches_reference(Device *device) {
    for (MatmulForm form = MATMUL_FORWARD; form <= MATMUL_WEIGHT_GRADIENT; form++)
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            Problem problem = random_problem(device, form, sizes[i]);
            Matmul gemm = problem.gemm;
            double *wanted = reference_product(&problem);
            expect_close("wide out", multiply(device, gemm, true), wanted, gemm.m, gemm.n,
                         float_tolerance(device));
            expect_close("operand out", multiply(device, gemm, false), wanted, gemm.m, gemm.n,
                         operand_tolerance(device));
        }
}

static void check_addend(Device *device, MatmulForm form, Size size) {
    Matmul gemm = random_problem(device, form, size).gemm;
    size_t count = (size_t)gemm.m * (size_t)gemm.n;
    Matrix addend = random_matrix(device, gemm.m, gemm.n, true);
    float *wanted = multiply(device, gemm, true);
    for (size_t at = 0; at < count; at++)
        wanted[at] += addend.host[at];
    gemm.addend = addend.device;
    expect_same_bits("out beside the addend", multiply(device, gemm, true), wanted, count);
    expect_same_bits("out over the addend", multiply_into(device, gemm, addend, true), wanted, count);
}

void matmul_adds_to_the_finished_product(Device *device) {
    for (MatmulForm form = MATMUL_FORWARD; form <= MATMUL_WEIGHT_GRADIENT; form++)
        for (size_t i = 0; i < LENGTH(sizes); i += 2)
            check_addend(device, form, sizes[i]);
    if (device->kind == DEVICE_CUDA) // cuBLASLt has other kernels for a large sum in place
        check_addend(device, MATMUL_FORWARD, (Size){4100, 1536, 896});
}

void matmul_rows_ignore_the_batch(Device *device) {
    const Size size = {600, 200, 576};
    const int32_t counts[] = {1, 2, 7, 8, 9, 16, 33, 64, 128, 129, 257};
    Matmul whole = random_problem(device, MATMUL_FORWARD, size).gemm;
    for (int wide = 0; wide < 2; wide++) {
        const float *wanted = multiply(device, whole, wide);
        for (size_t i = 0; i < LENGTH(counts); i++) {
            int64_t first = 31 * (int64_t)i;
            describe("%d rows from row %d, wide %d", counts[i], (int)first, wide);
            Matmul part = whole;
            part.m = counts[i];
            part.a = (const char *)whole.a + first * whole.a_stride * (int64_t)dtype_size(device->operand);
            expect_same_bits("out", multiply(device, part, wide), wanted + first * size.n,
                             (size_t)part.m * size.n);
        }
    }
}

// Counts of rows on both sides of each point where a GPU changes its tiling.
static const int32_t batch_sizes[] = {1, 8, 40, 64, 96, 128, 160, 203, 256, 288, 384, 512, 520, 1100};

// A CPU has no use for the larger ones.
static int32_t largest_batch(const Device *device) {
    return device->kind == DEVICE_CUDA ? batch_sizes[LENGTH(batch_sizes) - 1] : 160;
}

void wide_matmul_rows_ignore_the_batch(Device *device) {
    const int32_t widths[] = {1536, 2048, 2568, 4104, 9000};
    for (size_t w = 0; w < (device->kind == DEVICE_CUDA ? LENGTH(widths) : 1); w++) {
        Matmul gemm =
            random_problem(device, MATMUL_FORWARD, (Size){largest_batch(device), widths[w], 320}).gemm;
        gemm.b_is_settled = true;
        const float *wanted = multiply(device, gemm, w % 2);
        for (size_t i = 0; i < LENGTH(batch_sizes) && batch_sizes[i] <= largest_batch(device); i++) {
            gemm.m = batch_sizes[i];
            describe("m %d, n %d", gemm.m, gemm.n);
            expect_same_bits("out", multiply(device, gemm, w % 2), wanted, (size_t)gemm.m * (size_t)gemm.n);
        }
    }
}

// On a GPU these counts of rows reach each tiling of each form, and none fills its last tile.
void large_matmuls_have_the_bits_of_small_ones(Device *device) {
    const int32_t counts[] = {2552, 2040, 1016, 504, 72};
    bool is_gpu = device->kind == DEVICE_CUDA;
    for (MatmulForm form = MATMUL_FORWARD; form <= MATMUL_WEIGHT_GRADIENT; form++) {
        Matmul gemm =
            random_problem(device, form, is_gpu ? (Size){counts[0], 2040, 2056} : (Size){counts[0], 24, 40})
                .gemm;
        const float *wanted = multiply(device, gemm, false);
        for (size_t i = 1; i < LENGTH(counts); i++) {
            gemm.m = counts[i];
            describe("form %d, m %d", form, gemm.m);
            expect_same_bits("out", multiply(device, gemm, false), wanted, (size_t)gemm.m * (size_t)gemm.n);
        }
    }
}

// A leaf's terms of one operand, side by side, with each span filled up to whole steps by zeros.
static Matrix gather_leaf(Device *device, Matrix from, bool k_runs_down, const Span spans[LEAF_SPANS]) {
    int64_t lines = k_runs_down ? from.cols : from.rows, k = 16;
    for (int i = 0; i < LEAF_SPANS; i++)
        k += ROUND_UP(spans[i].count, 16);
    float *terms = HOST(float, (size_t)(lines * k));
    for (int64_t line = 0; line < lines; line++) {
        float *to = terms + line * k;
        for (int i = 0; i < LEAF_SPANS; to += ROUND_UP(spans[i].count, 16), i++)
            for (int64_t j = 0, at = spans[i].first; j < spans[i].count; j++, at++)
                to[j] = from.host[k_runs_down ? at * from.cols + line : line * from.cols + at];
    }
    return upload_matrix(device, terms, lines, k, false);
}

// By a GEMM without leaves, which on Hopper is the work of wgmma or of cuBLASLt.
static float *leaf_alone(Device *device, const Problem *problem, const Span spans[LEAF_SPANS]) {
    Matrix a = gather_leaf(device, problem->a, false, spans);
    Matrix b = gather_leaf(device, problem->b, problem->gemm.form == MATMUL_INPUT_GRADIENT, spans);
    Matmul gemm = {MATMUL_FORWARD, problem->gemm.m, problem->gemm.n, (int32_t)a.cols, a.device, b.device,
                   NULL,           a.stride,        b.stride};
    return multiply(device, gemm, false);
}

// `sums` holds the nodes of one level of the tree, and is left with those of the level above.
static void add_children(const Device *device, float **sums, int32_t nodes, int32_t children, size_t size) {
    for (int32_t child = 0; child < nodes * children; child++) {
        float **node = &sums[child / children];
        if (child % children == 0) {
            *node = sums[child];
            continue;
        }
        for (size_t at = 0; at < size; at++)
            (*node)[at] += sums[child][at];
        test_round_to_operand(device, *node, size);
    }
}

static void check_leaves(Device *device, MatmulForm form, Size size, const Leaves *leaves, int32_t children) {
    Problem problem = random_problem(device, form, size);
    float *sums[MAX_LEAVES];
    for (int32_t leaf = 0; leaf < leaves->count; leaf++)
        sums[leaf] = leaf_alone(device, &problem, leaves->spans[leaf]);
    Matmul gemm = problem.gemm;
    gemm.leaves = leaves;
    for (gemm.parts = leaves->count; gemm.parts > 0; gemm.parts /= children) {
        for (gemm.m = size.m; gemm.m > 0; gemm.m /= 6) {
            describe("form %d, m %d, n %d, %d leaves in %d parts", form, gemm.m, gemm.n, leaves->count,
                     gemm.parts);
            size_t count = (size_t)gemm.m * (size_t)gemm.n;
            const float *got = multiply(device, gemm, false);
            for (int32_t part = 0; part < gemm.parts; part++)
                expect_same_bits("out", got + (size_t)part * count, sums[part], count);
        }
        add_children(device, sums, gemm.parts / children, children, (size_t)size.m * (size_t)size.n);
    }
}

static Leaves equal_leaves(int32_t count, int32_t terms) {
    Leaves leaves = {count};
    for (int32_t leaf = 0; leaf < count; leaf++)
        leaves.spans[leaf][0] = (Span){leaf * terms, terms};
    return leaves;
}

void leaves_are_added_by_their_tree(Device *device) {
    const struct {
        Leaves leaves;
        int32_t children;
    } cuts[] = {
        {equal_leaves(1, 576), 2},
        {equal_leaves(8, 64), 2},
        {equal_leaves(9, 24), 3},
        {equal_leaves(7, 80), 7},
        {{2, {{{0, 128}, {256, 64}, {384, 64}}, {{128, 128}, {320, 64}, {448, 128}}}}, 2},
        {{4, {{{200, 136}, {0, 0}, {8, 40}}, {{0, 0}}, {{336, 237}}, {{0, 0}}}}, 2},
    };
    for (MatmulForm form = MATMUL_FORWARD; form <= MATMUL_INPUT_GRADIENT; form++)
        for (size_t i = 0; i < LENGTH(cuts); i++) {
            check_leaves(device, form, (Size){70, 72, 576}, &cuts[i].leaves, cuts[i].children);
            if (device->kind == DEVICE_CUDA && i % 4 == 1) // for its largest tiles
                check_leaves(device, form, (Size){1300, 1480, 576}, &cuts[i].leaves, cuts[i].children);
        }
}

typedef struct {
    const float *gemm, *result;
    size_t result_count;
} Outcome;

static Outcome multiply_then(Device *device, Matmul gemm, Epilogue epilogue, bool at_once) {
    size_t count = (size_t)gemm.m * (size_t)gemm.out_stride;
    Outcome outcome = {.result_count = epilogue.kind == EPILOGUE_SWIGLU ? count / 2 : 2 * count};
    gemm.out = gemm.wide ? test_upload_floats(device, HOST(float, count), count)
                         : test_poisoned_operand(device, count);
    Logits logits = {gemm.m, gemm.n - 3, gemm.out_stride, 0.1F, gemm.out};
    if (gemm.wide) {
        outcome.result_count = count / VOCAB_BLOCK * (sizeof(BlockSoftmax) / sizeof(float));
        logits.blocks = (BlockSoftmax *)test_poisoned_floats(device, outcome.result_count);
        epilogue.logits = &logits;
    } else {
        epilogue.out = test_poisoned_operand(device, outcome.result_count);
    }
    matmul_with_epilogue(device, &gemm, at_once ? &epilogue : &(Epilogue){EPILOGUE_NONE});
    if (!at_once)
        epilogue_run(device, &epilogue, gemm.out, gemm.m, gemm.n);
    outcome.gemm = gemm.wide ? test_download_floats(device, gemm.out, count)
                             : test_download_operand(device, gemm.out, count);
    outcome.result = gemm.wide ? test_download_floats(device, (float *)logits.blocks, outcome.result_count)
                               : test_download_operand(device, epilogue.out, outcome.result_count);
    return outcome;
}

// The widest has more tiles than a GPU has multiprocessors, and takes too long on a CPU.
void sequels_give_the_bits_of_two_operations(Device *device) {
    const int32_t widths[] = {320, device->kind == DEVICE_CUDA ? 6208 : 64};
    for (EpilogueKind kind = EPILOGUE_SWIGLU; kind <= EPILOGUE_SOFTMAX_BLOCKS; kind++)
        for (size_t w = 0; w < LENGTH(widths); w++) {
            bool is_backward = kind == EPILOGUE_SWIGLU_BACKWARD;
            Size size = {largest_batch(device), widths[w], 192};
            Matmul gemm =
                random_problem(device, is_backward ? MATMUL_INPUT_GRADIENT : MATMUL_FORWARD, size).gemm;
            gemm.wide = kind == EPILOGUE_SOFTMAX_BLOCKS;
            gemm.out_stride = gemm.wide ? ROUND_UP(size.n, VOCAB_BLOCK) : size.n;
            size_t gates = is_backward ? 2 * (size_t)size.m * (size_t)size.n : 1;
            Epilogue epilogue = {
                kind, .gate_up = test_upload_operand(device, random_operands(device, gates, 1), gates)};
            Outcome wanted = multiply_then(device, gemm, epilogue, false);
            for (size_t i = 0; i < LENGTH(batch_sizes) && batch_sizes[i] <= largest_batch(device); i++) {
                gemm.m = batch_sizes[i];
                epilogue.is_last_reader = is_backward || i % 2;
                describe("epilogue %d, m %d, n %d", kind, gemm.m, gemm.n);
                Outcome got = multiply_then(device, gemm, epilogue, true);
                expect_same_bits("the result", got.result, wanted.result, got.result_count);
                if (!epilogue.is_last_reader)
                    expect_same_bits("the product", got.gemm, wanted.gemm,
                                     (size_t)(gemm.m * gemm.out_stride));
            }
        }
}
