#include "orchestrator/supervisor/mpirun.h"

#include "base/words.h"
#include "orchestrator/supervisor/arguments.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// Settings go through the environment, where Open MPI 5 ignores the names that it has dropped and
// the user's own values win.
static const char *const defaults[][2] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_mpi_yield_when_idle", "1"},
    // A rank that fails says why itself. Open MPI 5 adds its own notice all the same.
    {"OMPI_MCA_orte_execute_quiet", "1"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
    {"HWLOC_COMPONENTS", "-gl,-opencl,-cuda,-nvml,-rsmi,-levelzero"},
};

// One host needs only shared memory and loopback: no fabric and no ssh.
static const char *const one_host_defaults[][2] = {
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_osc", "sm"},
    {"OMPI_MCA_coll", "^hcoll,ucc"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"}, // given the same setting, Open MPI 5 would refuse to start
    {"OMPI_MCA_plm_rsh_agent", "false"},
};

static void set_defaults(const Launch *launch, const char *scratch) {
    static const char *const places[] = {"OMPI_MCA_btl_vader_backing_directory",
                                         "OMPI_MCA_btl_sm_backing_directory", "OMPI_MCA_orte_tmpdir_base",
                                         "PRTE_MCA_prte_tmpdir_base"};
    for (size_t i = 0; i < LENGTH(defaults); i++)
        setenv(defaults[i][0], defaults[i][1], false);
    for (size_t i = 0; launch->hosts.count == 0 && i < LENGTH(one_host_defaults); i++)
        setenv(one_host_defaults[i][0], one_host_defaults[i][1], false);
    for (size_t i = 0; scratch && i < LENGTH(places); i++)
        setenv(places[i], scratch, false);
    if (isatty(STDERR_FILENO))
        setenv("BATON_TERMINAL", "1", true);
}

static bool stays_on_this_host(const char *name) {
    static const char *const patterns[] = {"OMPI_*",
                                           "PMIX_*",
                                           "PRTE_*",
                                           "SLURM*",
                                           "SSH_*",
                                           "XDG_*",
                                           "HOST",
                                           "DISPLAY",
                                           "HOSTNAME",
                                           "TMPDIR",
                                           "*_VISIBLE_DEVICES",
                                           "*[!A-Za-z0-9_]*",
                                           "_",
                                           ""};
    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

// A rank on another host would otherwise lack the paths and keys that its rewards need.
static void add_exports(Words *command) {
    for (char **entry = environ; *entry; entry++) {
        char *name = string_format("%.*s", (int)strcspn(*entry, "="), *entry);
        if (!stays_on_this_host(name))
            words_add(command, "-x", name, NULL);
        free(name);
    }
}

static char *host_option(const Launch *launch) {
    if (launch->hosts.count == 0)
        return string_format("localhost:%d", launch->ranks);
    Buffer text = {0};
    for (size_t i = 0; i < launch->hosts.count; i++)
        buffer_format(&text, "%s%s:%d", i ? "," : "", launch->hosts.items[i].name,
                      launch->hosts.items[i].slots);
    return buffer_take(&text);
}

bool mpirun_is_under_slurm(void) {
    return getenv("SLURM_JOB_ID") != NULL;
}

static void block_sigterm(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

// Slurm warns a job by sending SIGTERM to each of its processes, on which mpirun and its daemons would kill
// the ranks before those have saved. Ranks do not inherit the mask.
static void outlast_sigterm(const char *program) {
    block_sigterm();
    char *agent = string_format("%s " MPIRUN_DAEMON_OPTION " orted", program);
    if (!strchr(program, ' '))
        setenv("OMPI_MCA_orte_launch_agent", agent, false);
    free(agent);
}

void mpirun_become_daemon(char **command) {
    block_sigterm();
    execvp(command[0], command);
    fatal("cannot start %s: %s", command[0], strerror(errno));
}

void mpirun_become(const Launch *launch, const char *scratch) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        fatal("cannot find this program's own file: %s", strerror(errno));
    char *replaced = strstr(program, " (deleted)"); // by a build or an upgrade, while the job ran
    if (replaced)
        *replaced = '\0';
    set_defaults(launch, scratch);
    if (mpirun_is_under_slurm())
        outlast_sigterm(program);
    Words command = {0};
    words_add(&command, "mpirun", "-n", string_format("%d", launch->ranks), "--host", host_option(launch),
              NULL);
    words_add(&command, "--map-by", "slot:OVERSUBSCRIBE", "--bind-to", "none", "--stdin", "none", NULL);
    Words arguments = arguments_conceal(launch->arguments);
    if (launch->hosts.count > 0)
        add_exports(&command);
    words_add(&command, program, NULL);
    for (size_t i = 0; i < arguments.count; i++)
        words_add(&command, arguments.items[i], NULL);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing > STDIN_FILENO)
        dup2(nothing, STDIN_FILENO);
    execvp(command.items[0], command.items);
    fatal("cannot start mpirun: %s. It comes with Open MPI (the package openmpi-bin)", strerror(errno));
}
