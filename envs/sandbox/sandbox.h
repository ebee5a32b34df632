// Runs Python that a model wrote. docs/rewards.md says what it can and cannot do there.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/span.h"
#include "envs/sandbox/spec.h"

// It forks, so it belongs in a process without MPI or a device.
typedef struct Sandbox Sandbox;

// Tries a program, and gives NULL with the cause and a remedy unless that ran within the limits.
Sandbox *sandbox_open(const SandboxSpec *spec, Error *error);
// NULL is fine.
void sandbox_close(Sandbox *sandbox);
// Whether this host can run code in bubblewrap, with that interpreter.
bool sandbox_check(const char *python, Error *error);

typedef enum {
    PROGRAM_SCRIPT, // runs as __main__; of several blocks, parted by NULs, those that script.py chooses
    PROGRAM_CELL, // one block, with a traceback, and the value of a last expression printed as in a notebook
    PROGRAM_TESTED, // the source is fields with tests and code, each after a NUL: see judge.py
} ProgramKind;

typedef struct {
    ProgramKind kind;
    TextSpan source, input;
    double deadline;
} Program;

typedef enum {
    ENDED_WELL, // with status 0; for a tested program, only by reaching the end of its tests
    ENDED_BADLY,
    ENDED_OUT_OF_TIME,
    ENDED_TOO_MUCH_OUTPUT,
} ProgramEnd;

typedef struct {
    ProgramEnd ending;
    Buffer output, errors;
} Execution;

// For a program that starts now, however many runs it takes.
double sandbox_deadline(const Sandbox *sandbox);

// False only if the program could not be started or its tests not be run, which is no fault of its own.
// Nothing that it started in bubblewrap is left afterwards. Free the execution either way.
bool sandbox_run(Sandbox *sandbox, const Program *program, Execution *execution, Error *error);
void execution_free(Execution *execution);
