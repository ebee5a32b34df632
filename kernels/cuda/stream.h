// What the NCCL transport needs of the CUDA back end.
#pragma once

#include <cuda_runtime_api.h>
#include <math.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/device.h"

// The stream that runs the device's operations.
cudaStream_t cuda_stream(Device *device);
void cuda_uuid(Device *device, char uuid[16]);

#ifdef __cplusplus
}
#endif

#define CUDA_CHECK(call)                                                                                     \
    do {                                                                                                     \
        cudaError_t cuda_status = (call);                                                                    \
        if (cuda_status != cudaSuccess)                                                                      \
            fatal_transient("CUDA, at %s:%d: %s", __FILE__, __LINE__, cudaGetErrorString(cuda_status));      \
    } while (0)
