// What every job needs: a launcher, cores and devices.
#include "base/integers.h"
#include "base/memory.h"
#include "comm/cores.h"
#include "comm/world.h"
#include "kernels/gpus.h"
#include "orchestrator/cli/doctor/checks.h"
#include "orchestrator/cli/doctor/trial.h"

#include <string.h>
#include <unistd.h>

Health check_mpi(Finding *finding) {
    if (!trial_ask((char *[]){"mpirun", "--version", NULL}, &finding->state))
        return found(finding, HEALTH_BROKEN, "mpirun is not on the PATH, or does not start",
                     "Install Open MPI (the package openmpi-bin), or load its module.");
    Error error;
    if (trial_job("cpu", 2, &error))
        return found(finding, HEALTH_GOOD, " ran a job on 2 ranks", "");
    buffer_format(&finding->state, " could not run a job on 2 ranks: %s", error.message);
    char library[128];
    world_describe_library(library, sizeof library);
    buffer_format(&finding->remedy,
                  "This program uses %s: put that one's mpirun first on the PATH. "
                  "TMPDIR and /dev/shm must be writable.",
                  library);
    return HEALTH_BROKEN;
}

Health check_binding(Finding *finding) {
    static const char *const binders[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"};
    for (size_t i = 0; i < LENGTH(binders); i++) {
        const char *value = getenv(binders[i]);
        if (!value || strcasecmp(value, "false") == 0)
            continue;
        buffer_format(&finding->state, "%s is set, so the ranks of a host crowd onto the same cores",
                      binders[i]);
        buffer_format(&finding->remedy, "unset %s", binders[i]);
        return HEALTH_LIMITED;
    }
    cpu_set_t allowed = cores_allowed();
    int usable = cores_share(&allowed, 1, 0, cores_quota());
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    buffer_format(&finding->state, "jobs may use %d of this host's %ld cores", usable, online);
    if (usable > 1 || online == 1)
        return HEALTH_GOOD;
    return found(
        finding, HEALTH_LIMITED, ", so rewards and the controller hold the device up",
        "Ask for more: --cpus-per-task under Slurm, --cpus under Docker, --bind-to none under mpirun.");
}

Health check_gpus(Finding *finding) {
    if (!gpu_driver()->is_installed)
        return found(finding, HEALTH_LIMITED, "there is no NVIDIA driver, so jobs run on the CPU",
                     "If this host has a GPU, install its driver; start a container with --gpus all.");
    Error error;
    if (!device_check_cuda(&error))
        return found(
            finding, HEALTH_BROKEN, error.message,
            "The module needs a driver for its version of CUDA, and cuBLAS and NCCL on the library path.");
    int count = device_gpu_count();
    if (count == 0)
        return found(finding, HEALTH_LIMITED, "the driver shows no GPU, so jobs run on the CPU",
                     "Check CUDA_VISIBLE_DEVICES.");
    if (trial_job("cuda", 1, &error)) {
        buffer_format(&finding->state, "%d visible, and a job ran on the first", count);
        return HEALTH_GOOD;
    }
    buffer_format(&finding->state, "%d visible, but a job on the first failed: %s", count, error.message);
    return found(finding, HEALTH_BROKEN, "",
                 "A GPU must be Ampere or later, and have free memory: see nvidia-smi.");
}

Health check_nccl(Finding *finding) {
    int count = device_gpu_count();
    if (count == 0)
        return found(finding, HEALTH_LIMITED, "not tried, since there is no GPU", "");
    Error error;
    int32_t ranks = LARGER(count, 2);
    if (trial_job("cuda", ranks, &error)) {
        buffer_format(&finding->state, "a job ran on %d ranks%s", ranks,
                      count == 1 ? ", which shared the GPU" : "");
        return HEALTH_GOOD;
    }
    buffer_format(&finding->state, "a job on %d ranks failed: %s", ranks, error.message);
    return found(
        finding, HEALTH_BROKEN, "",
        "Run it again with NCCL_DEBUG=WARN. Common causes are a small /dev/shm (Docker: --shm-size=1g), "
        "peer access that hangs (NCCL_P2P_DISABLE=1) and the wrong interface (NCCL_SOCKET_IFNAME).");
}
