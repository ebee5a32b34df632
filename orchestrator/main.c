#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/commands/commands.h"
#include "orchestrator/job/job.h"

#include <stdio.h>
#include <string.h>

static int command_settings(int argc, char **argv) {
    (void)argc, (void)argv;
    Buffer page = {0};
    job_write_reference(&page);
    fputs(buffer_text(&page), stdout);
    buffer_free(&page);
    return EXIT_DONE;
}

typedef struct {
    const char *name, *arguments, *help, *example;
    int least_arguments;
    int (*run)(int argc, char **argv);
} Command;

static const Command commands[] = {
    {"run", "JOB.yaml [key=value ...]",
     "Starts or resumes a job. It launches mpirun, unless it is already under it.",
     "baton run configs/quickstart.yaml steps=50 trainer.lr=1e-3", 1, command_run},
    {"status", "RUN [--json]", "Shows a job's step, metrics, placement and ranks. RUN is its output folder.",
     "baton status runs/quickstart", 1, command_status},
    {"rescale",
     "RUN [--workers N] [--rollout-tp N] [--trainer-tp N] [--env-workers N] [--hosts NAME:RANKS,...] "
     "[--dry-run]",
     "Changes a running job's layout after its current step. The results stay the same.",
     "baton rescale runs/quickstart --workers 2", 1, command_rescale},
    {"checkpoint", "RUN", "Has a running job save after its current step.",
     "baton checkpoint runs/quickstart", 1, command_checkpoint},
    {"stop", "RUN", "Has a running job save and exit with 75. Running it again goes on from there.",
     "baton stop runs/quickstart", 1, command_stop},
    {"export", "RUN --to DIR [--step N] [--dtype auto|bf16|fp16|fp32]",
     "Writes a checkpoint, by default the newest, as a Hugging Face folder. It needs no MPI and no GPU.",
     "baton export runs/quickstart --to models/reverser --step 200", 1, command_export},
    {"score", "MODEL FILE.jsonl [--device cpu|cuda]",
     "Prints the ids of each row's prompt and completion, and the completion's log-probabilities.",
     "baton score runs/quickstart/model rows.jsonl", 2, command_score},
    {"settings", "", "Prints every key of a job file, with its default.", "baton settings | less", 0,
     command_settings},
};

static void print_command(FILE *out, const Command *command) {
    fprintf(out, "baton %s %s\n    %s\n    Example: %s\n", command->name, command->arguments, command->help,
            command->example);
}

static void print_usage(FILE *out) {
    fputs("Baton post-trains language models with reinforcement learning.\n", out);
    for (size_t i = 0; i < LENGTH(commands); i++) {
        fputc('\n', out);
        print_command(out, &commands[i]);
    }
}

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static int dispatch(const Command *command, int argc, char **argv) {
    bool wants_help = argc > 2 && asks_for_help(argv[2]);
    if (!wants_help && argc - 2 >= command->least_arguments)
        return command->run(argc, argv);
    print_command(wants_help ? stdout : stderr, command);
    return wants_help ? EXIT_DONE : EXIT_BAD_INPUT;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return dispatch(&commands[i], argc, argv);
    if (strcmp(name, "--version") == 0) {
        puts("baton " BATON_VERSION);
        return EXIT_DONE;
    }
    if (asks_for_help(name) || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (argc > 1)
        log_info("baton: there is no command \"%s\"\n", name);
    print_usage(stderr);
    return EXIT_BAD_INPUT;
}
