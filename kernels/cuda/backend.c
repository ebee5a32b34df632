// Opens a GPU, and manages its memory, its stream and its recorded graphs.
#include "kernels/cuda/backend.h"

#include "base/integers.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cudaStream_t cuda_stream(Device *device) {
    return cuda_of(device)->stream;
}

void cuda_uuid(Device *device, char uuid[16]) {
    memcpy(uuid, cuda_of(device)->uuid, sizeof cuda_of(device)->uuid);
}

static size_t free_bytes(Device *device) {
    (void)device;
    size_t available, total;
    CUDA_CHECK(cudaMemGetInfo(&available, &total));
    return available;
}

static void *allocate(Device *device, size_t bytes) {
    (void)device;
    void *memory;
    if (cudaMalloc(&memory, bytes ? bytes : 1) == cudaSuccess)
        return memory;
    cudaGetLastError(); // or the next launch would report it
    return NULL;
}

static void wait_for(Device *device) {
    CUDA_CHECK(cudaStreamSynchronize(cuda_stream(device)));
}

// A recording may point into the memory, so they all go with it.
static void release(Device *device, void *memory) {
    Cuda *cuda = cuda_of(device);
    wait_for(device);
    while (cuda->recordings.count > 0)
        CUDA_CHECK(cudaGraphExecDestroy(cuda->recordings.items[--cuda->recordings.count].graph));
    CUDA_CHECK(cudaFree(memory));
}

// The driver has read pageable memory by the time that it returns. It also finds the direction, since the
// device's end may lie in a HostBlock.
static void upload(Device *device, void *to, const void *host, size_t bytes) {
    if (bytes > 0)
        CUDA_CHECK(cudaMemcpyAsync(to, host, bytes, cudaMemcpyDefault, cuda_stream(device)));
}

static void download(Device *device, void *host, const void *from, size_t bytes) {
    if (bytes > 0)
        CUDA_CHECK(cudaMemcpyAsync(host, from, bytes, cudaMemcpyDefault, cuda_stream(device)));
    wait_for(device);
}

static void download_begin(Device *device, const void *from, size_t bytes) {
    Cuda *cuda = cuda_of(device);
    if (bytes > cuda->download.capacity) {
        CUDA_CHECK(cudaFreeHost(cuda->download.pinned));
        cuda->download.capacity = 2 * bytes + (64 << 10);
        CUDA_CHECK(cudaMallocHost(&cuda->download.pinned, cuda->download.capacity));
    }
    if (bytes > 0)
        CUDA_CHECK(cudaMemcpyAsync(cuda->download.pinned, from, bytes, cudaMemcpyDeviceToHost, cuda->stream));
    CUDA_CHECK(cudaEventRecord(cuda->download.done, cuda->stream));
}

static void download_end(Device *device, void *host, size_t bytes) {
    const Cuda *cuda = cuda_of(device);
    CUDA_CHECK(cudaEventSynchronize(cuda->download.done));
    if (bytes > 0)
        memcpy(host, cuda->download.pinned, bytes);
}

static bool pin(Device *device, void *host, size_t bytes) {
    (void)device;
    if (cudaHostRegister(host, bytes, cudaHostRegisterDefault) == cudaSuccess)
        return true;
    cudaGetLastError(); // or the next launch would report it
    return false;
}

static void unpin(Device *device, void *host) {
    (void)device;
    CUDA_CHECK(cudaHostUnregister(host));
}

static void fill(Device *device, void *to, int byte, size_t bytes) {
    if (bytes > 0)
        CUDA_CHECK(cudaMemsetAsync(to, byte, bytes, cuda_stream(device)));
}

static cudaGraphExec_t record(Cuda *cuda, void (*work)(void *context), void *context) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CUDA_CHECK(cudaStreamBeginCapture(cuda->stream, cudaStreamCaptureModeRelaxed));
    work(context);
    CUDA_CHECK(cudaStreamEndCapture(cuda->stream, &graph));
    CUDA_CHECK(cudaGraphInstantiate(&ready, graph, 0));
    CUDA_CHECK(cudaGraphDestroy(graph));
    return ready;
}

static void replay(Device *device, uint64_t key, void (*work)(void *context), void *context) {
    Cuda *cuda = cuda_of(device);
    size_t at = 0;
    while (at < cuda->recordings.count && cuda->recordings.items[at].key != key)
        at++;
    if (at == cuda->recordings.count)
        PUSH(&cuda->recordings, (Recording){key, record(cuda, work, context)});
    CUDA_CHECK(cudaGraphLaunch(cuda->recordings.items[at].graph, cuda->stream));
}

static void close_device(Device *device) {
    Cuda *cuda = cuda_of(device);
    release(device, cuda->workspace);
    cublaslt_free(cuda->blas);
    CUDA_CHECK(cudaFreeHost(cuda->download.pinned));
    CUDA_CHECK(cudaEventDestroy(cuda->download.done));
    CUDA_CHECK(cudaEventDestroy(cuda->handover));
    CUDA_CHECK(cudaStreamDestroy(cuda->fetch_stream));
    CUDA_CHECK(cudaStreamDestroy(cuda->stream));
    free(cuda->recordings.items);
    free(cuda);
}

#define LIST_OPERATION(name) .name = cuda_##name,

static const DeviceOps operations = {.close = close_device,
                                     .free_bytes = free_bytes,
                                     .allocate = allocate,
                                     .release = release,
                                     .upload = upload,
                                     .download = download,
                                     .download_begin = download_begin,
                                     .download_end = download_end,
                                     .pin = pin,
                                     .unpin = unpin,
                                     .fill = fill,
                                     .wait = wait_for,
                                     .replay = replay,
                                     HOST_BLOCK_OPERATIONS(LIST_OPERATION) CUDA_OPERATIONS(LIST_OPERATION)};

const int cuda_runtime_version = CUDART_VERSION;

static bool select_gpu(int index, struct cudaDeviceProp *properties, Error *error) {
    cudaError_t status = cudaSetDevice(index);
    if (status == cudaSuccess)
        status = cudaGetDeviceProperties(properties, index);
    if (status != cudaSuccess)
        return error_set(error, "cannot use GPU %d: %s", index, cudaGetErrorString(status));
    if (properties->major < 8)
        return error_set(error, "GPU %d (%s) has no bf16 tensor cores: Ampere or later is needed", index,
                         properties->name);
    return true;
}

Device *cuda_open(DeviceRequest request, Error *error) {
    struct cudaDeviceProp properties;
    if (!select_gpu(request.index, &properties, error))
        return NULL;
    float *workspace = allocate(NULL, WORKSPACE_BYTES);
    if (!workspace) {
        error_format(error, "GPU %d (%s) has no free memory", request.index, properties.name);
        return NULL;
    }
    // For tests, Hopper can do without wgmma and with the shared memory of an earlier GPU.
    const char *imitated = getenv("BATON_FORCE_MMA");
    int shared_bytes = (int)properties.sharedMemPerBlockOptin;
    if (imitated)
        shared_bytes =
            SMALLER(shared_bytes, strcmp(imitated, "ada") == 0 ? ADA_SHARED_BYTES : AMPERE_SHARED_BYTES);
    bool has_wgmma = properties.major == 9 && !imitated;
    Cuda *cuda = NEW(Cuda, 1);
    *cuda = (Cuda){.device = {&operations, DEVICE_CUDA, DTYPE_BF16},
                   .multiprocessors = properties.multiProcessorCount,
                   .block_shared_bytes = shared_bytes,
                   .overlaps_launches = properties.major >= 9,
                   .has_wgmma = has_wgmma,
                   .mma_only = !has_wgmma && request.exact,
                   .workspace = workspace,
                   .blas = cublaslt_create(request.exact)};
    CUDA_CHECK(cudaStreamCreateWithFlags(&cuda->stream, cudaStreamNonBlocking));
    CUDA_CHECK(cudaStreamCreateWithFlags(&cuda->fetch_stream, cudaStreamNonBlocking));
    CUDA_CHECK(cudaEventCreateWithFlags(&cuda->handover, cudaEventDisableTiming));
    CUDA_CHECK(cudaEventCreateWithFlags(&cuda->download.done, cudaEventDisableTiming));
    memcpy(cuda->uuid, properties.uuid.bytes, sizeof cuda->uuid);
    snprintf(cuda->device.name, sizeof cuda->device.name, "%.120s", properties.name);
    snprintf(cuda->device.libraries, sizeof cuda->device.libraries, "cuBLASLt %zu, CUDA %d",
             cublaslt_library_version(), CUDART_VERSION);
    return &cuda->device;
}
