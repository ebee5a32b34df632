// Runs modules of Baton's Python package (python/baton/) in the user's own interpreter.
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

// The interpreter is `python` (the job's setting) unless that is NULL; then $BATON_PYTHON, the active
// virtual or conda environment's, or python3 on the PATH. The caller frees it. NULL if there is none.
char *python_find(const char *python, Error *error);

// The words of a command that runs `module`, such as "baton.parquet". NULL ends them, and `arguments` too.
// NULL if python_find gives no interpreter.
char **python_command(const char *python, const char *module, const char *const *arguments, Error *error);
void python_command_free(char **command);

typedef struct {
    pid_t pid;
    int socket; // a stream that is the module's standard input and output
} PythonProcess;

// These do not fork, so any thread of a rank may call them. The module shares the caller's standard error,
// leads a process group of its own, and should end when its input does.
bool python_start(PythonProcess *process, const char *python, const char *module,
                  const char *const *arguments, Error *error);
// Ends the module's input, and appends its output to `out` until it exits. After `timeout` seconds it is
// killed. If its status is not 0, the last line of its output is the error.
bool python_finish(PythonProcess *process, double timeout, Buffer *out, Error *error);

// Both at once.
bool python_run(const char *python, const char *module, const char *const *arguments, double timeout,
                Buffer *out, Error *error);
