// Sends each GEMM to one of Baton's two kernels, or through cuBLASLt.
//
// With no workspace and no reduction scheme, the library never splits K, so each output is one chain
// of MMA steps whichever kernel it picks. It does not promise that: see kernels/invariance.h.
#include "kernels/cuda/backend.h"

#include "base/memory.h"

#include <cublasLt.h>
#include <string.h>
#include <xxhash.h>

#define BLAS_CHECK(call)                                                                                     \
    do {                                                                                                     \
        cublasStatus_t status = (call);                                                                      \
        if (status != CUBLAS_STATUS_SUCCESS)                                                                 \
            fatal("cuBLASLt, at %s:%d: %s", __FILE__, __LINE__, cublasLtGetStatusString(status));            \
    } while (0)

// All that the choice of a kernel depends on.
typedef struct {
    int64_t form, m, n, k, a_stride, b_stride, out_stride, wide;
} Shape;

typedef struct {
    Shape shape;
    cublasLtMatmulAlgo_t algorithm;
} Choice;

enum { CHOICES = 4096, FAST_WORKSPACE_BYTES = 32 << 20 };

struct CublasLt {
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    size_t workspace_bytes;
    Choice choices[CHOICES]; // by hash; a newer one takes an older one's place
};

#define SET_PREFERENCE(blas, attribute, value)                                                               \
    BLAS_CHECK(cublasLtMatmulPreferenceSetAttribute((blas)->preference, CUBLASLT_MATMUL_PREF_##attribute,    \
                                                    &(value), sizeof(value)))

CublasLt *cublaslt_create(bool exact) {
    CublasLt *blas = NEW(CublasLt, 1);
    BLAS_CHECK(cublasLtCreate(&blas->handle));
    BLAS_CHECK(cublasLtMatmulPreferenceCreate(&blas->preference));
    blas->workspace_bytes = exact ? 0 : FAST_WORKSPACE_BYTES;
    uint32_t schemes = exact ? CUBLASLT_REDUCTION_SCHEME_NONE : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    uint32_t alignment = 16;
    SET_PREFERENCE(blas, MAX_WORKSPACE_BYTES, blas->workspace_bytes);
    SET_PREFERENCE(blas, REDUCTION_SCHEME_MASK, schemes);
    SET_PREFERENCE(blas, MIN_ALIGNMENT_A_BYTES, alignment);
    SET_PREFERENCE(blas, MIN_ALIGNMENT_B_BYTES, alignment);
    SET_PREFERENCE(blas, MIN_ALIGNMENT_C_BYTES, alignment);
    SET_PREFERENCE(blas, MIN_ALIGNMENT_D_BYTES, alignment);
    return blas;
}

void cublaslt_free(CublasLt *blas) {
    BLAS_CHECK(cublasLtMatmulPreferenceDestroy(blas->preference));
    BLAS_CHECK(cublasLtDestroy(blas->handle));
    free(blas);
}

size_t cublaslt_library_version(void) {
    return cublasLtGetVersion();
}

// The library is column-major, so it computes outᵀ, with `b` as its first operand.
typedef struct {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t first, second, out;
} Description;

static void describe_operand(Description *description, cublasLtMatrixLayout_t layout, int side,
                             bool transposed, int64_t rows, int64_t cols, int64_t stride) {
    cublasOperation_t operation = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    BLAS_CHECK(cublasLtMatmulDescSetAttribute(&description->operation, side, &operation, sizeof operation));
    BLAS_CHECK(cublasLtMatrixLayoutInit(layout, CUDA_R_16BF, transposed ? cols : rows,
                                        transposed ? rows : cols, stride));
}

static void describe(Description *d, Shape s) {
    BLAS_CHECK(cublasLtMatmulDescInit(&d->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    describe_operand(d, &d->first, CUBLASLT_MATMUL_DESC_TRANSA, s.form == MATMUL_FORWARD, s.n, s.k,
                     s.b_stride);
    describe_operand(d, &d->second, CUBLASLT_MATMUL_DESC_TRANSB, s.form == MATMUL_WEIGHT_GRADIENT, s.k, s.m,
                     s.a_stride);
    BLAS_CHECK(cublasLtMatrixLayoutInit(&d->out, s.wide ? CUDA_R_32F : CUDA_R_16BF, s.n, s.m, s.out_stride));
}

static bool suggest(CublasLt *blas, Description *d, uint64_t kinds, cublasLtMatmulHeuristicResult_t *best) {
    SET_PREFERENCE(blas, IMPL_MASK, kinds);
    int found = 0;
    cublasStatus_t outcome =
        cublasLtMatmulAlgoGetHeuristic(blas->handle, &d->operation, &d->first, &d->second, &d->out, &d->out,
                                       blas->preference, 1, best, &found);
    if (outcome != CUBLAS_STATUS_NOT_SUPPORTED)
        BLAS_CHECK(outcome);
    return found > 0;
}

static const cublasLtMatmulAlgo_t *choose(CublasLt *blas, Shape shape, Description *d) {
    Choice *choice = &blas->choices[XXH3_64bits(&shape, sizeof shape) % CHOICES];
    if (memcmp(&choice->shape, &shape, sizeof shape) == 0)
        return &choice->algorithm;
    // Kernels without tensor cores, which the library may like for a single row, round differently.
    const uint64_t tensor_cores = ~(uint64_t)CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;
    cublasLtMatmulHeuristicResult_t best;
    if (!suggest(blas, d, tensor_cores, &best) && !suggest(blas, d, UINT64_MAX, &best))
        fatal("cuBLASLt has no kernel for m %d, n %d, k %d", (int)shape.m, (int)shape.n, (int)shape.k);
    *choice = (Choice){shape, best.algo};
    return &choice->algorithm;
}

static void cublaslt_matmul(Cuda *cuda, const Matmul *gemm) {
    Shape shape = {gemm->form,     gemm->m,        gemm->n,          gemm->k,
                   gemm->a_stride, gemm->b_stride, gemm->out_stride, gemm->wide};
    Description d;
    describe(&d, shape);
    const float alpha = 1, beta = gemm->addend ? 1 : 0;
    const void *addend = gemm->addend ? gemm->addend : gemm->out;
    BLAS_CHECK(cublasLtMatmul(cuda->blas->handle, &d.operation, &alpha, gemm->b, &d.first, gemm->a, &d.second,
                              &beta, addend, &d.out, gemm->out, &d.out, choose(cuda->blas, shape, &d),
                              cuda->workspace, cuda->blas->workspace_bytes, cuda->stream));
}

void cuda_matmul(Device *device, const Matmul *gemm) {
    if (gemm->m == 0 || gemm->n == 0)
        return;
    REQUIRE((gemm->k > 0 || gemm->leaves) && (gemm->wide || !gemm->addend));
    if (cuda_own_matmul(device, gemm))
        return;
    if (gemm->leaves || cuda_of(device)->mma_only)
        cuda_mma_matmul(device, gemm);
    else
        cublaslt_matmul(cuda_of(device), gemm);
}

bool cuda_matmul_fused(Device *device, const Matmul *gemm, const Epilogue *epilogue) {
    return (cuda_of(device)->mma_only ? cuda_mma_matmul_fused : cuda_own_matmul_fused)(device, gemm,
                                                                                       epilogue);
}
