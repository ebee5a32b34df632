// Opens either back end. The CUDA one is a module, so that one build runs with or without a GPU.
#include "kernels/device.h"

#include "base/files.h"
#include "base/memory.h"
#include "kernels/cpu/cpu.h"

#include <dlfcn.h>
#include <pthread.h>

static void *module;
static Error module_error;

static void load_module(void) {
    char *path = path_installed("libbaton_cuda.so");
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
    if (!has_module())
        *error = module_error;
    return has_module();
}

int device_gpu_count(void) {
    // Loading the module's libraries takes a while, which a machine with no driver is spared.
    if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) || !has_module())
        return 0;
    int (*count)(void) = device_cuda_symbol("cuda_gpu_count");
    return count();
}

Device *device_open(DeviceRequest request, Error *error) {
    if (request.kind == DEVICE_CPU)
        return cpu_open(request, error);
    if (!device_check_cuda(error))
        return NULL;
    Device *(*open_gpu)(DeviceRequest, Error *) = device_cuda_symbol("cuda_open");
    return open_gpu(request, error);
}
