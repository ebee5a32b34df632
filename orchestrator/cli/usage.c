#include "orchestrator/cli/usage.h"

#include "orchestrator/cli/commands.h"

#include <string.h>

const CommandRow command_table[] = {
    {"run", "JOB.yaml [key=value ...]",
     "Starts or resumes a job. It launches mpirun, unless it is already under it.",
     "baton run configs/quickstart.yaml steps=50 trainer.lr=1e-3", 1, command_run},
    {"plan",
     "JOB.yaml [key=value ...] [--cluster FILE] [--json] [--prompt-tokens N] [--completion-tokens N] "
     "[--env-seconds S] [--calibrate]",
     "Prints the best placements for a job, with their time, memory and price. It needs no GPU and no "
     "weights.",
     "baton plan configs/bench/main.yaml --cluster configs/clusters/h100-8.yaml", 1, command_plan},
    {"status", "RUN [--json]", "Shows a job's step, metrics, placement and ranks. RUN is its output folder.",
     "baton status runs/quickstart", 1, command_status},
    {"rescale",
     "RUN [--workers N] [--rollout-tp N] [--trainer-tp N] [--trainer-cp N] [--shard-weights true|false] "
     "[--env-workers N] [--hosts NAME:RANKS,...] [--dry-run]",
     "Changes a running job's layout after its current step. The results stay the same.",
     "baton rescale runs/quickstart --workers 2", 1, command_rescale},
    {"checkpoint", "RUN", "Has a running job save after its current step.",
     "baton checkpoint runs/quickstart", 1, command_checkpoint},
    {"stop", "RUN", "Has a running job save and exit with 75. Running it again goes on from there.",
     "baton stop runs/quickstart", 1, command_stop},
    {"export", "RUN --to DIR [--step N] [--dtype auto|bf16|fp16|fp32] [--format auto|adapter|merged]",
     "Writes a checkpoint, by default the newest, as a Hugging Face folder. It needs no MPI and no GPU.\n"
     "    With LoRA, --format chooses PEFT's files, or a whole model with the adapters merged in.",
     "baton export runs/quickstart --to models/reverser --step 200", 1, command_export},
    {"metrics", "RUN [--format csv|jsonl] [--log metrics|samples|eval|eval_samples]",
     "Prints a run's metrics, or another of its logs, as a table.",
     "baton metrics runs/quickstart --format csv", 1, command_metrics},
    {"report", "RUN --to FILE.html",
     "Writes a run's curves, timeline, placements and samples as one page, which needs no server.",
     "baton report runs/quickstart --to quickstart.html", 1, command_report},
    {"trace", "RUN --to FILE.json",
     "Writes every rank's phases, transfers and environment calls as a trace for Perfetto.",
     "baton trace runs/quickstart --to trace.json", 1, command_trace},
    {"score", "MODEL FILE.jsonl [--device cpu|cuda]",
     "Prints the ids of each row's prompt and completion, and the completion's log-probabilities.",
     "baton score runs/quickstart/model rows.jsonl", 2, command_score},
    {"reward", "JOB.yaml FILE [key=value ...]",
     "Prints the job's rewards for rows that each have a completion. It loads no model.",
     "baton reward examples/rewards.yaml examples/rows.jsonl", 2, command_reward},
    {"doctor", "[--hosts NAME:RANKS,...] [--links]",
     "Checks MPI, core binding, GPUs, NCCL, the sandbox and Python, and says how to mend each. It measures "
     "the links for the planner; with --links, it does only that.",
     "baton doctor --hosts node1:8,node2:8", 0, command_doctor},
    {"settings", "[--schema]",
     "Prints every key of a job file, with its default; or the same as a JSON Schema.",
     "baton settings --schema > job.schema.json", 0, command_settings},
    {"completion", "bash|zsh|fish", "Prints a script that has a shell complete commands, options and keys.",
     "source <(baton completion bash)", 1, command_completion},
    {0},
};

const CommandRow *usage_find(const char *name) {
    for (const CommandRow *command = command_table; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command;
    return NULL;
}

void usage_print_command(FILE *out, const CommandRow *command) {
    fprintf(out, "baton %s %s\n    %s\n    Example: %s\n", command->name, command->arguments, command->help,
            command->example);
}

void usage_print(FILE *out) {
    fputs("Baton post-trains language models with reinforcement learning.\n", out);
    for (const CommandRow *command = command_table; command->name; command++) {
        fputc('\n', out);
        usage_print_command(out, command);
    }
    fputs("\nExit status: 0 done, 1 failed, 2 bad input, 75 stopped early with a checkpoint.\n", out);
}
