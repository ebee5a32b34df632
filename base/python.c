#include "base/python.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// PYTHONPATH would pass to the children of the user's code. The current folder leaves the search path, so
// that a file there cannot stand in for a standard module.
static const char bootstrap[] = "import sys; sys.path[:] = [sys.argv.pop(1), *filter(None, sys.path)]; "
                                "import runpy; runpy.run_module(sys.argv.pop(1), run_name='__main__')";

static char *program_in(const char *folder, int length, const char *name) {
    char *path = string_format("%.*s/%s", length, folder, name);
    if (file_exists(path) && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *program_on_path(const char *name) {
    char *found = NULL;
    for (const char *rest = getenv("PATH"); rest && *rest && !found; rest += strspn(rest, ":")) {
        size_t length = strcspn(rest, ":");
        found = length ? program_in(rest, (int)length, name) : NULL;
        rest += length;
    }
    return found;
}

// An active environment goes before the PATH, which mpirun may begin with /usr/bin.
static char *default_interpreter(void) {
    static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (size_t i = 0; i < LENGTH(variables); i++) {
        const char *prefix = getenv(variables[i]);
        char *found = prefix && *prefix ? program_in(prefix, (int)strlen(prefix), "bin/python") : NULL;
        if (found)
            return found;
    }
    return program_on_path("python3");
}

char *python_find(const char *python, Error *error) {
    const char *named = python ? python : getenv("BATON_PYTHON");
    char *found = NULL;
    if (!named || !*named)
        found = default_interpreter();
    else if (!strchr(named, '/'))
        found = program_on_path(named);
    else if (file_exists(named) && access(named, X_OK) == 0)
        found = string_clone(named);
    if (!found)
        error_format(error, "cannot find the Python interpreter %s: name one in the job's `python`",
                     named && *named ? named : "python3");
    return found;
}

char **python_command(const char *python, const char *module, const char *const *arguments, Error *error) {
    char *marker = path_installed("python/baton/py.typed");
    if (!marker) {
        error_format(error, "Baton's Python package is not installed with this program, in lib/baton/python");
        return NULL;
    }
    char *package = path_parent(marker), *interpreter = python_find(python, error);
    char *root = path_parent(package);
    Words words = {0};
    if (interpreter)
        words_add(&words, interpreter, "-c", bootstrap, root, module, NULL);
    for (; interpreter && arguments && *arguments; arguments++)
        words_add(&words, *arguments, NULL);
    free(root);
    free(interpreter);
    free(package);
    free(marker);
    return words.items;
}

void python_command_free(char **command) {
    for (char **word = command; word && *word; word++)
        free(*word);
    free(command);
}

// Gives 0 or an errno.
static int spawn(char **command, int socket, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int result = posix_spawn(pid, command[0], &actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static bool start_command(PythonProcess *process, char **command, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set(error, "cannot start %s: %s", command[0], strerror(errno));
    int failure = spawn(command, ends[1], &process->pid);
    close(ends[1]);
    if (failure != 0) {
        close(ends[0]);
        return error_set(error, "cannot start %s: %s", command[0], strerror(failure));
    }
    process->socket = ends[0];
    return true;
}

bool python_start(PythonProcess *process, const char *python, const char *module,
                  const char *const *arguments, Error *error) {
    char **command = python_command(python, module, arguments, error);
    if (!command)
        return false;
    bool started = start_command(process, command, error);
    python_command_free(command);
    return started;
}

static bool read_to_end(int socket, double deadline, Buffer *out) {
    while (clock_now() < deadline) {
        int milliseconds = (int)ceil(1000 * fmin(fmax(deadline - clock_now(), 0), 3600));
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, milliseconds) <= 0)
            continue;
        char bytes[1 << 14];
        ssize_t size = TEMP_FAILURE_RETRY(read(socket, bytes, sizeof bytes));
        if (size <= 0)
            return true;
        buffer_append(out, bytes, (size_t)size);
    }
    return false;
}

// It is left unreaped, so that its id still names its process group.
static bool await_exit(pid_t pid, double deadline) {
    while (clock_now() < deadline) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == pid)
            return true;
        clock_sleep(0.005);
    }
    return false;
}

static bool blame_last_line(const Buffer *out, int status, Error *error) {
    const char *text = buffer_text(out), *end = text + out->size;
    while (end > text && end[-1] == '\n')
        end--;
    const char *start = end;
    while (start > text && start[-1] != '\n')
        start--;
    if (WIFSIGNALED(status))
        return error_set(error, "Python was ended by signal %d", WTERMSIG(status));
    return start < end ? error_set(error, "%.*s", (int)(end - start), start)
                       : error_set(error, "Python exited with status %d", WEXITSTATUS(status));
}

bool python_finish(PythonProcess *process, double timeout, Buffer *out, Error *error) {
    double deadline = clock_now() + timeout;
    shutdown(process->socket, SHUT_WR);
    bool in_time = read_to_end(process->socket, deadline, out) && await_exit(process->pid, deadline);
    close(process->socket);
    kill(-process->pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    if (!in_time)
        return error_set(error, "Python did not finish in %g s", timeout);
    return status == 0 || blame_last_line(out, status, error);
}

bool python_run(const char *python, const char *module, const char *const *arguments, double timeout,
                Buffer *out, Error *error) {
    PythonProcess process;
    return python_start(&process, python, module, arguments, error) &&
           python_finish(&process, timeout, out, error);
}
