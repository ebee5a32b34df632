// The CPU as a device: its memory, its threads and the choice of instruction set.
#include "kernels/cpu/backend.h"

#include "base/huge_pages.h"
#include "base/integers.h"
#include "base/memory.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/host_memory.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

_Atomic int64_t cpu_progress;

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

// OpenMP's idle threads would spin for milliseconds, on cores that other ranks share. This leaves
// them about the gap between two kernels. It must run before the OpenMP library's own constructor.
__attribute__((constructor(101))) static void shorten_idle_spinning(void) {
    if (getenv("OMP_WAIT_POLICY"))
        return;
    setenv("GOMP_SPINCOUNT", "2000", 0);
    setenv("KMP_BLOCKTIME", "0", 0);
}

static void close_device(Device *device) {
    free(((Cpu *)device)->scratch);
    free(((Cpu *)device)->downloaded);
    free(device);
}

static size_t free_bytes(Device *device) {
    (void)device;
    return host_memory_available();
}

// Pages are committed when they are first written.
static void *allocate(Device *device, size_t bytes) {
    (void)device;
    bool huge = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if ((huge && bytes > host_memory_total()) || posix_memalign(&memory, huge ? HUGE_PAGE : ALIGNMENT, bytes))
        return NULL;
    if (huge)
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE); // only a hint
    return memory;
}

static void release(Device *device, void *memory) {
    (void)device;
    free(memory);
}

static HostBlock allocate_host(Device *device, size_t bytes) {
    (void)device;
    return (HostBlock){huge_pages_map(bytes), bytes};
}

static void release_host(Device *device, HostBlock block) {
    (void)device;
    huge_pages_unmap(block.base, block.bytes);
}

static void copy(Device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes)
        memmove(to, from, bytes);
}

static void download_begin(Device *device, const void *from, size_t bytes) {
    Cpu *cpu = (Cpu *)device;
    cpu->downloaded = memory_resize(cpu->downloaded, bytes + 1, 1);
    copy(device, cpu->downloaded, from, bytes);
}

static void download_end(Device *device, void *host, size_t bytes) {
    copy(device, host, ((Cpu *)device)->downloaded, bytes);
}

static bool pin_nothing(Device *device, void *host, size_t bytes) {
    (void)device, (void)host, (void)bytes;
    return true;
}

static void unpin_nothing(Device *device, void *host) {
    (void)device, (void)host;
}

static void fill(Device *device, void *to, int byte, size_t bytes) {
    PARALLEL_FOR(device, bytes > HUGE_PAGE ? (int64_t)bytes : 0)
    for (size_t at = 0; at < bytes; at += HUGE_PAGE)
        memset((char *)to + at, byte, SMALLER((size_t)HUGE_PAGE, bytes - at));
}

static void wait_for_nothing(Device *device) {
    (void)device;
}

static void replay(Device *device, uint64_t key, void (*work)(void *context), void *context) {
    (void)device, (void)key;
    work(context);
}

static size_t staged_bytes(HeadShape shape, BatchLimits limits) {
    (void)shape, (void)limits;
    return 0;
}

static Batch stage(Device *device, void *storage, const Batch *host, HeadShape shape) {
    (void)device, (void)storage, (void)shape;
    return *host;
}

static bool fuse_nothing(Device *device, const Matmul *gemm, const Epilogue *epilogue) {
    (void)device, (void)gemm, (void)epilogue;
    return false;
}

Scratch cpu_scratch(Device *device, size_t shared_bytes, size_t bytes_per_thread) {
    Cpu *cpu = (Cpu *)device;
    size_t shared = ROUND_UP(shared_bytes, ALIGNMENT), slice = ROUND_UP(bytes_per_thread, ALIGNMENT);
    size_t bytes = shared + slice * (size_t)cpu->threads;
    if (bytes > cpu->scratch_bytes || !cpu->scratch) {
        free(cpu->scratch);
        cpu->scratch_bytes = bytes + bytes / 4 + ALIGNMENT; // attention asks for more with each token
        cpu->scratch = allocate(device, cpu->scratch_bytes);
        if (!cpu->scratch)
            fatal("out of memory: the CPU kernels need %zu bytes of scratch", bytes);
    }
    return (Scratch){cpu->scratch, (char *)cpu->scratch + shared, slice};
}

void *scratch_slice(Scratch scratch) {
    return scratch.slices + scratch.slice_bytes * (size_t)omp_get_thread_num();
}

typedef struct {
    const char *name;
    void (*install)(DeviceOps *ops); // NULL if this machine cannot run it
} InstructionSet;

static bool choose_instruction_set(InstructionSet *chosen, Error *error) {
    InstructionSet fastest_first[] = {{"avx512"}, {"avx2"}, {"portable", cpu_portable_install}};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        fastest_first[0].install = cpu_avx512_install;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        fastest_first[1].install = cpu_avx2_install;
#endif
    const char *forced = getenv("BATON_CPU_ISA");
    for (size_t i = 0; i < LENGTH(fastest_first); i++) {
        *chosen = fastest_first[i];
        if (forced && *forced ? strcmp(forced, chosen->name) == 0 : chosen->install != NULL)
            return chosen->install || error_set(error, "BATON_CPU_ISA: this CPU lacks %s", chosen->name);
    }
    return error_set(error, "BATON_CPU_ISA: \"%s\" is not portable, avx2 or avx512", forced);
}

Device *cpu_open(int threads, Error *error) {
    REQUIRE(threads >= 0);
    InstructionSet set;
    if (!choose_instruction_set(&set, error))
        return NULL;
    Cpu *cpu = NEW(Cpu, 1);
    cpu->threads = threads ? threads : omp_get_num_procs();
    cpu->ops = (DeviceOps){
        .close = close_device,
        .free_bytes = free_bytes,
        .allocate = allocate,
        .release = release,
        .upload = copy,
        .download = copy,
        .download_begin = download_begin,
        .download_end = download_end,
        .pin = pin_nothing,
        .unpin = unpin_nothing,
        .allocate_host = allocate_host,
        .release_host = release_host,
        .fetch = copy,
        .await_fetches = wait_for_nothing,
        .fill = fill,
        .wait = wait_for_nothing,
        .replay = replay,
        .staged_bytes = staged_bytes,
        .stage = stage,
        .matmul_fused = fuse_nothing,
    };
    set.install(&cpu->ops);
    cpu->device = (Device){.ops = &cpu->ops, .kind = DEVICE_CPU, .operand = DTYPE_F32};
    snprintf(cpu->device.name, sizeof cpu->device.name, "CPU (%s, %d thread%s)", set.name, cpu->threads,
             cpu->threads == 1 ? "" : "s");
    return &cpu->device;
}
