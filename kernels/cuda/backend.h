// The CUDA back end's state, and its entries of DeviceOps.
#pragma once

#include "kernels/cuda/stream.h"

#ifdef __cplusplus
extern "C" {
#endif

// Partial sums between two kernels of one operation.
enum { WORKSPACE_BYTES = 256 << 20 };

// The most shared memory that a block can have.
enum { ADA_SHARED_BYTES = 99 << 10, AMPERE_SHARED_BYTES = 163 << 10 };

typedef struct CublasLt CublasLt;

typedef struct {
    uint64_t key;
    cudaGraphExec_t graph;
} Recording;

typedef struct {
    Device device;
    cudaStream_t stream;
    cudaStream_t fetch_stream;
    cudaEvent_t handover; // between the two
    struct {
        void *pinned;
        size_t capacity;
        cudaEvent_t done;
    } download; // between its halves
    int multiprocessors, block_shared_bytes;
    bool overlaps_launches; // Hopper and later: a kernel may start before the last has ended
    bool has_wgmma;         // Hopper alone
    bool mma_only;          // the others in exact numerics: no GEMM goes to cuBLASLt
    char uuid[16];
    float *workspace;
    CublasLt *blas;
    struct {
        Recording *items;
        size_t count, capacity;
    } recordings;
} Cuda;

static inline Cuda *cuda_of(Device *device) {
    return (Cuda *)device;
}

// The module's entry points.
extern const int cuda_runtime_version;
Device *cuda_open(DeviceRequest request, Error *error);

CublasLt *cublaslt_create(bool exact);
void cublaslt_free(CublasLt *blas);
size_t cublaslt_library_version(void);

// Each has the type of its entry.
#define CUDA_OPERATIONS(APPLY) APPLY(staged_bytes) APPLY(stage) APPLY(matmul_fused) EACH_KERNEL(APPLY)

#define HOST_BLOCK_OPERATIONS(APPLY)                                                                         \
    APPLY(allocate_host) APPLY(release_host) APPLY(fetch) APPLY(await_fetches)

#define DECLARE_OPERATION(name) __typeof__(*((DeviceOps *)0)->name) cuda_##name;
CUDA_OPERATIONS(DECLARE_OPERATION)
HOST_BLOCK_OPERATIONS(DECLARE_OPERATION)

// Through wgmma. They return false, having done nothing, where it is missing or no gain.
bool cuda_own_matmul(Device *device, const Matmul *gemm);
__typeof__(cuda_matmul_fused) cuda_own_matmul_fused;

// Through mma.sync, on any GPU.
__typeof__(cuda_matmul) cuda_mma_matmul;
__typeof__(cuda_matmul_fused) cuda_mma_matmul_fused;

// out[c] = Σ in[part × stride + c], in an order that `parts` alone decides.
void cuda_sum_columns(Device *device, void *out, Dtype dtype, const float *in, int32_t parts, int64_t stride,
                      int32_t width);

#ifdef __cplusplus
}
#endif
