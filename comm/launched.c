// What a process can tell of how it was started, before MPI is up.
#include "comm/world.h"

#include "base/files.h"
#include "base/memory.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

bool world_is_launched(void) {
    // A batch script, or a shell under `srun --pty`, has Slurm's variables too, but only one task.
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK") ||
           (tasks && strtol(tasks, NULL, 10) > 1);
}

static bool environment_asks_for_binding(void) {
    static const char *const names[] = {
        "OMPI_MCA_hwloc_base_binding_policy",    "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_hwloc_base_cpu_set",           "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_rmaps_base_cpus_per_rank",     "OMPI_MCA_orte_rankfile",
        "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_rmaps_default_mapping_policy"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (getenv(names[i]))
            return true;
    return false;
}

static bool is_binding_option(const char *argument) {
    static const char *const options[] = {"bind-to", "map-by", "cpu-list", "cpu-set", "rankfile"};
    size_t dashes = strspn(argument, "-");
    for (size_t i = 0; dashes && i < LENGTH(options); i++)
        if (strncmp(argument + dashes, options[i], strlen(options[i])) == 0)
            return true;
    return false;
}

// Open MPI 5 does not pass its options on in the environment, as 4 does.
static bool parent_asks_for_binding(void) {
    char *path = string_format("/proc/%d/cmdline", (int)getppid());
    Buffer arguments = {0};
    Error unreadable;
    bool asks = false;
    if (file_read(path, &arguments, &unreadable))
        for (size_t at = 0; at < arguments.size && !asks; at += strlen(arguments.data + at) + 1)
            asks = is_binding_option(arguments.data + at);
    buffer_free(&arguments);
    free(path);
    return asks;
}

void world_unbind(void) {
    if (!getenv("OMPI_COMM_WORLD_SIZE") || environment_asks_for_binding() || parent_asks_for_binding())
        return;
    // The parent is mpirun or its daemon, whose mask is what taskset or a scheduler granted.
    cpu_set_t granted;
    if (sched_getaffinity(getppid(), sizeof granted, &granted) == 0)
        sched_setaffinity(0, sizeof granted, &granted);
}
