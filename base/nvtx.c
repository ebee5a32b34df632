#include "base/nvtx.h"

#include "base/log.h"
#include "base/memory.h"

#include <dlfcn.h>
#include <pthread.h>

static int (*push)(const char *name), (*pop)(void);

static void load(void) {
    // The toolkit's library has had two names.
    static const char *const names[] = {"libnvtx3interop.so.1", "libnvToolsExt.so.1"};
    if (!getenv("NVTX_INJECTION64_PATH"))
        return;
    for (size_t i = 0; i < LENGTH(names); i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_LOCAL);
        if (library && (pop = dlsym(library, "nvtxRangePop")) && (push = dlsym(library, "nvtxRangePushA")))
            return;
    }
    log_warning("there will be no NVTX ranges: neither %s nor %s is on the library path", names[0], names[1]);
}

void nvtx_push(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (push)
        push(name);
}

void nvtx_pop(void) {
    if (push)
        pop();
}
