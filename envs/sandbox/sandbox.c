#include "envs/sandbox/sandbox.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/python.h"
#include "envs/sandbox/bubblewrap.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

enum { NOBODY = 65534, FIRST_OWN_USER = 1 << 30, TRIAL_SECONDS = 60, TOKEN_BYTES = 17 };

const char *const isolation_names[] = {"bubblewrap", "none", NULL};

struct Sandbox {
    SandboxSpec spec;
    Entry entry;
    char *interpreter;
    Words folders; // that the interpreter needs
    Buffer bundle; // python/baton/sandbox/, compiled by that interpreter
    uint8_t runs;
};

_Static_assert(CHANNEL_REQUEST == 3 && CHANNEL_REPORT == 4 && CHANNEL_BUNDLE == 6, "the Python has them too");
static const char BOOTSTRAP[] = "import marshal\n"
                                "with open(6, 'rb') as file: codes = marshal.loads(file.read())\n"
                                "exec(marshal.loads(codes['start']), names := {})\n"
                                "names['main'](codes)";

// A fixed hash seed gives sets the same order in every run.
static char *const ENVIRONMENT[] = {"PATH=/usr/local/bin:/usr/bin:/bin",
                                    "LANG=C.UTF-8",
                                    "HOME=.",
                                    "TMPDIR=.",
                                    "PYTHONHASHSEED=0",
                                    "OMP_NUM_THREADS=1",
                                    "MALLOC_ARENA_MAX=1",
                                    NULL};

static bool blame_last_line(const Outcome *outcome, Error *error) {
    const Buffer *errors = &outcome->outputs[CHANNEL_ERRORS];
    TextSpan rest = span_trim(span_of(errors->data, errors->size)), line = rest;
    while (span_size(rest) > 0)
        line = span_take_line(&rest);
    if (span_size(line) == 0)
        return outcome->late ? error_set(error, "Python did not start in time")
                             : error_set(error, "Python did not start: status %d", outcome->status);
    return error_set(error, "%.*s", (int)span_size(line), line.start);
}

// The name may be a version manager's script, so the interpreter itself is asked where it lives.
static bool locate_interpreter(Sandbox *sandbox, Error *error) {
    char *script = path_installed("python/baton/sandbox/bundle.py");
    if (!script)
        return error_set(error,
                         "Baton's Python package is not installed with this program, in lib/baton/python");
    char *python = python_find(sandbox->spec.python, error);
    Command command = {(char *[]){python, "-I", script, NULL}, environ, .max_output = 1 << 20,
                       .deadline = clock_now() + TRIAL_SECONDS};
    Outcome outcome = {0};
    bool ok = python && process_run(&command, &outcome, error) &&
              ((outcome.status == 0 && buffer_text(&outcome.outputs[CHANNEL_OUTPUT])[0] == '/') ||
               blame_last_line(&outcome, error) || error_wrap(error, "%s", python));
    if (ok) {
        const Buffer *output = &outcome.outputs[CHANNEL_OUTPUT];
        size_t places = SMALLER(strlen(output->data) + 1, output->size);
        buffer_append(&sandbox->bundle, output->data + places, output->size - places);
        char *rest = NULL;
        sandbox->interpreter = string_clone(strtok_r(outcome.outputs[CHANNEL_OUTPUT].data, "\n", &rest));
        for (const char *folder; (folder = strtok_r(NULL, "\n", &rest));)
            words_add(&sandbox->folders, folder, NULL);
    }
    outcome_free(&outcome);
    free(python);
    free(script);
    return ok;
}

static void add_number(Words *words, int64_t number) {
    char *text = string_format("%" PRId64, number);
    words_add(words, text, NULL);
    free(text);
}

// Without a user namespace, processes are counted for the whole host, so each run is a user of its own.
// Within one, bubblewrap's first process counts too. So does that of the tests.
static void add_command(Sandbox *sandbox, ProgramKind kind, Words *words) {
    static const char *const kinds[] = {
        [PROGRAM_SCRIPT] = "script", [PROGRAM_CELL] = "cell", [PROGRAM_TESTED] = "tested"};
    const SandboxSpec *spec = &sandbox->spec;
    bool confined = spec->isolation == ISOLATION_BUBBLEWRAP,
         as_root = confined && sandbox->entry == ENTRY_AS_ROOT;
    int64_t memory = (int64_t)spec->memory_mb << 20;
    if (confined)
        bubblewrap_words(words, sandbox->entry, &sandbox->folders, memory / 8);
    words_add(words, sandbox->interpreter, "-Bsuc", BOOTSTRAP, kinds[kind], NULL);
    add_number(words, spec->cpu_seconds);
    add_number(words, memory);
    add_number(words, confined ? spec->processes + !as_root + (kind == PROGRAM_TESTED) : 0);
    add_number(words, as_root ? FIRST_OWN_USER + ((int64_t)getpid() << 8) + sandbox->runs++ : 0);
}

// The program cannot write the report. If it found a way, it would still have to guess the token.
static void write_request(const Program *program, char token[TOKEN_BYTES], Buffer *out) {
    uint64_t bits;
    REQUIRE(getrandom(&bits, sizeof bits, 0) == sizeof bits);
    snprintf(token, TOKEN_BYTES, "%016" PRIx64, bits);
    if (program->kind == PROGRAM_TESTED)
        buffer_append_text(out, token);
    buffer_append(out, program->source.start, span_size(program->source));
}

static ProgramEnd ending_of(const Program *program, const Outcome *outcome, TextSpan report,
                            const char *token) {
    if (outcome->overflowed)
        return ENDED_TOO_MUCH_OUTPUT;
    if (outcome->late || outcome->status == 128 + SIGXCPU)
        return ENDED_OUT_OF_TIME;
    bool well = outcome->status == 0 && (program->kind != PROGRAM_TESTED || span_is(report, token));
    return well ? ENDED_WELL : ENDED_BADLY;
}

static bool run_in(Sandbox *sandbox, const char *folder, const Program *program, Execution *execution,
                   Error *error) {
    Words words = {0};
    Buffer request = {0};
    char token[TOKEN_BYTES];
    add_command(sandbox, program->kind, &words);
    write_request(program, token, &request);
    Command command = {words.items,
                       ENVIRONMENT,
                       folder,
                       sandbox->entry == ENTRY_AS_NOBODY ? NOBODY : 0,
                       .inputs = {[CHANNEL_INPUT] = program->input,
                                  [CHANNEL_REQUEST] = span_of(request.data, request.size),
                                  [CHANNEL_FILTER] = bubblewrap_filter(),
                                  [CHANNEL_BUNDLE] = span_of(sandbox->bundle.data, sandbox->bundle.size),
                                  [CHANNEL_INPUT_COPY] = program->input},
                       .max_output = (size_t)sandbox->spec.output_kb << 10,
                       .deadline = program->deadline};
    Outcome outcome;
    bool ok = process_run(&command, &outcome, error);
    TextSpan report = span_of(outcome.outputs[CHANNEL_REPORT].data, outcome.outputs[CHANNEL_REPORT].size);
    // A deadline that earlier runs of the same program have used up may fall before this one starts.
    ok = ok && (span_eat(&report, "started ") || outcome.late || blame_last_line(&outcome, error));
    if (ok && program->kind == PROGRAM_TESTED && span_eat(&report, "cannot "))
        ok = error_set(error, "cannot run the row's tests: %.*s", (int)span_size(report), report.start);
    *execution = (Execution){ending_of(program, &outcome, report, token), outcome.outputs[CHANNEL_OUTPUT],
                             outcome.outputs[CHANNEL_ERRORS]};
    buffer_free(&outcome.outputs[CHANNEL_REPORT]);
    buffer_free(&request);
    words_free(&words);
    return ok;
}

double sandbox_deadline(const Sandbox *sandbox) {
    return clock_now() + sandbox_wall_seconds(&sandbox->spec);
}

bool sandbox_run(Sandbox *sandbox, const Program *program, Execution *execution, Error *error) {
    if (sandbox->spec.isolation == ISOLATION_BUBBLEWRAP)
        return run_in(sandbox, "/", program, execution, error);
    *execution = (Execution){0};
    const char *parent = getenv("TMPDIR");
    char *folder = path_join(parent && *parent ? parent : "/tmp", "baton-code-XXXXXX");
    bool ok = mkdtemp(folder) || file_error(error, folder, "create");
    if (ok) {
        ok = run_in(sandbox, folder, program, execution, error);
        Error ignored;
        path_remove(folder, &ignored);
    }
    free(folder);
    return ok;
}

void execution_free(Execution *execution) {
    buffer_free(&execution->output);
    buffer_free(&execution->errors);
}

static bool try_program(Sandbox *sandbox, Error *error) {
    static const char fork_must_fail[] = "import os, resource\n"
                                         "resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))\n"
                                         "try: os.fork()\n"
                                         "except OSError: pass\n"
                                         "else: raise SystemExit('this host does not limit its processes')\n";
    size_t size = sandbox->spec.isolation == ISOLATION_NONE ? 0 : strlen(fork_must_fail);
    Program program = {PROGRAM_SCRIPT, span_of(fork_must_fail, size),
                       .deadline = clock_now() + TRIAL_SECONDS};
    Execution trial;
    bool ok = sandbox_run(sandbox, &program, &trial, error);
    if (ok && trial.ending != ENDED_WELL) {
        Outcome outcome = {.late = trial.ending == ENDED_OUT_OF_TIME,
                           .outputs[CHANNEL_ERRORS] = trial.errors};
        ok = blame_last_line(&outcome, error);
    }
    execution_free(&trial);
    return ok;
}

// The root of a container that has a user namespace is an ordinary user to the kernel.
static bool is_host_root(void) {
    Buffer map = {0};
    Error ignored;
    bool root = geteuid() == 0 &&
                (!file_read("/proc/self/uid_map", &map, &ignored) || strstr(buffer_text(&map), "4294967295"));
    buffer_free(&map);
    return root;
}

static bool find_entry(Sandbox *sandbox, Error *error) {
    sandbox->entry = is_host_root() ? ENTRY_AS_ROOT : ENTRY_AS_USER;
    if (try_program(sandbox, error))
        return true;
    if (sandbox->entry == ENTRY_AS_ROOT) {
        Error ignored;
        sandbox->entry = ENTRY_AS_NOBODY;
        if (try_program(sandbox, &ignored))
            return true;
    }
    return error_set(
        error,
        "there is no sandbox for the model's code (%.500s). It needs bubblewrap 0.7 or later, and the right "
        "to make namespaces. `env.sandbox.isolation: none` runs the code without one, with all your rights",
        error->message);
}

Sandbox *sandbox_open(const SandboxSpec *spec, Error *error) {
    Sandbox *sandbox = NEW(Sandbox, 1);
    sandbox->spec = *spec;
    if (locate_interpreter(sandbox, error) &&
        (spec->isolation == ISOLATION_NONE ? try_program(sandbox, error) : find_entry(sandbox, error)))
        return sandbox;
    sandbox_close(sandbox);
    return NULL;
}

void sandbox_close(Sandbox *sandbox) {
    if (!sandbox)
        return;
    words_free(&sandbox->folders);
    buffer_free(&sandbox->bundle);
    free(sandbox->interpreter);
    free(sandbox);
}

bool sandbox_check(const char *python, Error *error) {
    SandboxSpec spec = {
        .cpu_seconds = 10, .memory_mb = 1024, .processes = 1, .output_kb = 64, .python = python};
    Sandbox *sandbox = sandbox_open(&spec, error);
    bool works = sandbox != NULL;
    sandbox_close(sandbox);
    return works;
}
