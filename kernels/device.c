// Opens either back end. The CUDA one is a module, so that one build runs with or without a GPU.
#include "kernels/device.h"

#include "base/files.h"
#include "base/memory.h"
#include "kernels/cpu/cpu.h"
#include "kernels/gpus.h"

#include <dlfcn.h>
#include <pthread.h>

static const char MODULE_FILE[] = "libbaton_cuda.so";
static void *module;
static Error module_error;

static void load_module(void) {
    char *path = path_installed(getenv("BATON_FORCE_MMA") ? "libbaton_cuda_mma.so" : MODULE_FILE);
    if (!path)
        error_format(&module_error, "this build has no CUDA module: install the CUDA toolkit and NCCL, and "
                                    "build again");
    else if (!(module = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        error_format(&module_error, "cannot load the CUDA module: %s", dlerror());
    free(path);
}

static bool has_module(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_module);
    return module != NULL;
}

void *device_cuda_symbol(const char *name) {
    REQUIRE(has_module());
    void *symbol = dlsym(module, name);
    if (!symbol)
        fatal("the CUDA module lacks %s: it comes from another build", name);
    return symbol;
}

bool device_check_cuda(Error *error) {
    if (!has_module()) {
        *error = module_error;
        return false;
    }
    const int *runtime_version = device_cuda_symbol("cuda_runtime_version");
    return gpu_driver_check(*runtime_version, error);
}

static bool is_built_for_gpus(void) {
    char *path = path_installed(MODULE_FILE);
    bool exists = path != NULL;
    free(path);
    return exists;
}

int device_gpu_count(void) {
    return is_built_for_gpus() ? gpu_driver()->gpus.count : 0;
}

DeviceKind device_best_kind(void) {
    bool has_gpus = is_built_for_gpus() && (gpu_driver()->gpus.count > 0 || gpu_driver()->failure);
    return has_gpus ? DEVICE_CUDA : DEVICE_CPU;
}

Device *device_open(DeviceRequest request, Error *error) {
    if (request.kind == DEVICE_CPU)
        return cpu_open(request.threads, error);
    if (!device_check_cuda(error)) {
        error_wrap(error, "cannot use a GPU (`device: cpu` needs none)");
        return NULL;
    }
    Device *(*open_gpu)(DeviceRequest, Error *) = device_cuda_symbol("cuda_open");
    return open_gpu(request, error);
}
