#include "kernels/gpus.h"

#include "base/integers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <xxhash.h>

enum { CUDA_STUB_LIBRARY = 34, CUDA_NO_DEVICE = 100 };

static GpuDriver driver;

static void list_gpus(void *library) {
    int (*count_gpus)(int *) = dlsym(library, "cuDeviceGetCount");
    int (*get_gpu)(int *, int) = dlsym(library, "cuDeviceGet");
    // Only this version, of CUDA 11.4, tells the instances of a partitioned GPU apart.
    int (*get_uuid)(char *, int) = dlsym(library, "cuDeviceGetUuid_v2");
    int count = 0;
    driver.failure = count_gpus(&count);
    driver.gpus.count = SMALLER(count, MAX_GPUS);
    for (int index = 0, gpu; get_uuid && index < driver.gpus.count; index++) {
        char uuid[16];
        if (get_gpu(&gpu, index) == 0 && get_uuid(uuid, gpu) == 0)
            driver.gpus.ids[index] = XXH3_64bits(uuid, sizeof uuid);
    }
}

static void ask_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    int (*start)(unsigned) = dlsym(library, "cuInit");
    int (*get_version)(int *) = dlsym(library, "cuDriverGetVersion");
    int status = start(0);
    driver.is_installed = status != CUDA_STUB_LIBRARY;
    get_version(&driver.cuda_version);
    if (status == 0)
        list_gpus(library);
    else if (driver.is_installed && status != CUDA_NO_DEVICE)
        driver.failure = status;
}

const GpuDriver *gpu_driver(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask_driver);
    return &driver;
}

bool gpu_driver_check(int runtime_version, Error *error) {
    if (!gpu_driver()->is_installed)
        return error_set(error, "there is no NVIDIA driver");
    if (driver.failure)
        return error_set(error, "the NVIDIA driver does not start (CUDA error %d); see what nvidia-smi says",
                         driver.failure);
    // A driver runs every release of its own major version.
    return driver.cuda_version / 1000 >= runtime_version / 1000 ||
           error_set(error,
                     "the NVIDIA driver is too old: it runs CUDA %d.%d, and this build needs CUDA %d. Update "
                     "the driver, or build with an older toolkit",
                     driver.cuda_version / 1000, driver.cuda_version % 1000 / 10, runtime_version / 1000);
}
