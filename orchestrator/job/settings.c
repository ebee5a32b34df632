#include "orchestrator/job/settings.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define JOB(field, kind, default_value) #field, offsetof(Job, field), SETTING_##kind, default_value
#define REWARD(field, kind, default_value) #field, offsetof(RewardSpec, field), SETTING_##kind, default_value
#define POOL(field, kind, default_value) #field, offsetof(JobPool, field), SETTING_##kind, default_value
#define SET(field, kind, default_value) #field, offsetof(JobSet, field), SETTING_##kind, default_value
#define OR_AUTO .word = "auto"
#define RANKS_OR_AUTO .min = 1, .max = MAX_RANKS, OR_AUTO

// These keep products of counts, and waits in milliseconds, within an int32_t.
enum {
    MAX_PROMPTS = 1 << 18,
    MAX_GROUP = 1 << 12,
    MAX_TOKENS = 1 << 24,
    MAX_RANKS = 1 << 16,
    MAX_SECONDS = 1000000
};

const char *const role_names[] = {"rollout", "reference", "trainer", NULL};
static const char *const device_names[] = {"auto", "cpu", "cuda", NULL};

// Choices are in the order of their enums.
static const Setting job_rows[] = {
    {JOB(output, PATH, NULL),
     "The run's folder. By default `runs/` and the job file's name, under the current folder."},
    {JOB(seed, SEED, "0"), "Decides random weights, the order of prompts and every sample.", .fixed = true},
    {JOB(steps, COUNT, "100"), "Steps to train. With 0 the model is only evaluated and exported."},
    {JOB(device, CHOICE, "auto"), "`auto` is a GPU if there is one.", .choices = device_names},
    {JOB(workers, COUNT, "auto"), "Ranks that hold a role; the rest are spares.", RANKS_OR_AUTO},
    {JOB(max_workers, COUNT, "auto"), "Ranks that `baton run` launches; by default one for each visible GPU.",
     RANKS_OR_AUTO},
    {JOB(threads, COUNT, "auto"), "CPU threads of each rank.", .min = 1, .max = 4096, OR_AUTO},
    {JOB(placement, PLACEMENT, "auto"),
     "Which roles share which ranks; see [Layouts](layouts.md). `auto` is `colocated`.",
     .choices = WORDS("auto", "colocated", "split")},
    {JOB(numerics, CHOICE, "exact"),
     "`exact` gives the same weights on any number of workers; `fast` lets libraries sum in their own order.",
     .choices = WORDS("exact", "fast")},
    {JOB(max_tp, COUNT, "auto"),
     "A power of a prime. Exact results hold for every TP that divides it. `auto` is the job's largest TP.",
     RANKS_OR_AUTO},
    {JOB(timeout, REAL, "600"), "Seconds that a rank may go without progress.", .above_min = true,
     .max = MAX_SECONDS},
    {JOB(startup_timeout, REAL, "3600"), "Seconds that start-up may take, with any download.",
     .above_min = true, .max = MAX_SECONDS},
    {JOB(time_limit, REAL, "0"),
     "Seconds after which the job ends its step, saves and exits with 75. 0 is no limit."},
    {JOB(max_restarts, COUNT, "5"),
     "Times that `baton run` launches a failed job again, with no new checkpoint in between."},
    {JOB(hosts, TEXTS, NULL),
     "Machines that `baton run` launches on, each as `NAME` or `NAME:RANKS`. By default this one."},
    {JOB(model, MODEL, NULL),
     "Required. A mapping holds the keys of a `config.json`, and means random weights.", .fixed = true},
    {JOB(weights, CHOICE, "pretrained"),
     "`random` takes the model's shape and draws its weights from the seed.", .fixed = true,
     .choices = WORDS("pretrained", "random")},
    {JOB(alphabet, TEXT, NULL),
     "The characters of the built-in tokenizer, for a model with no tokenizer files.", .fixed = true},

    {"task.name", offsetof(Job, task.kind), SETTING_CHOICE, "none",
     "A [built-in task](rewards.md#tasks), in place of data. `task: sort` is short for `task: {name: sort}`.",
     .fixed = true, .choices = task_names},
    {JOB(task.length, COUNT, "3"), "Digits in a prompt; tokens for `random`.", .fixed = true, .min = 1,
     .max = MAX_TOKENS},

    {JOB(data.train, SETS, NULL), "The [rows](data.md) to train on. Required without a task.", .fixed = true},
    {JOB(data.eval, SETS, NULL), "Held-out rows."},
    {JOB(data.prompt_key, TEXT, "prompt"), "The column that holds the prompt: text, or a list of messages.",
     .fixed = true},
    {JOB(data.answer_key, TEXT, "answer"),
     "The column that holds the answer. Rows with no `answer` may have `reward_model.ground_truth`.",
     .fixed = true},
    {JOB(data.completion_key, TEXT, NULL),
     "For `sft`: the column that holds the text or the messages to learn.", .fixed = true},
    {JOB(data.chat, FLAG, "false"), "Wraps a text prompt as a user's message in the model's chat template.",
     .fixed = true},
    {JOB(data.system, TEXT, NULL), "A system message for rows that have none. It implies `chat`.",
     .fixed = true},
    {JOB(data.template, TEXT, NULL), "Text with `{column}` fields, in place of the prompt's text.",
     .fixed = true},
    {JOB(data.template_variables, MAPPING, NULL),
     "Variables for the chat template, such as `enable_thinking`.", .fixed = true},
    {JOB(data.shuffle, FLAG, "true"), "Gives each pass over the rows a new order.", .fixed = true},
    {JOB(data.max_prompt_tokens, COUNT, "auto"), "The longest prompt allowed.", .fixed = true, .min = 1,
     .max = MAX_TOKENS, OR_AUTO},
    {JOB(data.long_prompts, CHOICE, "error"),
     "Whether a longer prompt stops the job before it starts, or is left out.", .fixed = true,
     .choices = WORDS("error", "skip")},

    {JOB(rollout.prompts, COUNT, "32"), "Prompts in a step.", .fixed = true, .min = 1, .max = MAX_PROMPTS},
    {JOB(rollout.group, COUNT, "8"), "Samples of each prompt.", .fixed = true, .min = 1, .max = MAX_GROUP},
    {JOB(rollout.max_new_tokens, COUNT, "512"), "The longest completion.", .min = 1, .max = MAX_TOKENS},
    {JOB(rollout.temperature, REAL, "1"), "Divides the logits, in sampling and in training alike.",
     .min = 1e-6},
    {JOB(rollout.top_p, REAL, "1"), "Samples from the likeliest tokens that hold this much probability.",
     .above_min = true, .max = 1},
    {JOB(rollout.top_k, COUNT, "0"), "Samples from this many of the likeliest tokens; 0 is all."},
    {JOB(rollout.stop, TEXTS, "[]"), "A completion ends once it holds any of these."},
    {JOB(rollout.ignore_eos, FLAG, "false"), "Samples on past an end-of-sequence token, for benchmarks."},
    {JOB(rollout.max_lag, COUNT, "0"), "Steps by which the sampler's weights may trail the trainer's.",
     .more_planned = true},
    {JOB(rollout.tp, COUNT, "auto"), "The sampler's tensor-parallel size. `auto` is 1.", RANKS_OR_AUTO},
    {JOB(rollout.max_sequences, COUNT, "auto"), "Sequences that a worker samples at once.", .min = 1,
     .max = MAX_TOKENS, OR_AUTO},
    {JOB(rollout.prefill_tokens, COUNT, "auto"), "Prompt tokens in one forward pass.", .min = 1,
     .max = MAX_TOKENS, OR_AUTO},
    {JOB(rollout.kv_tokens, COUNT, "auto"), "Tokens that a worker's KV cache holds.", .min = 1, OR_AUTO},

    {JOB(eval.every, COUNT, "0"),
     "Steps between evaluations. With 0, only before the first step and after the last."},
    {JOB(eval.prompts, COUNT, "auto"),
     "`auto` is every row of `data.eval`, or 64 prompts of a task. 0 turns evaluation off.",
     .max = MAX_PROMPTS, OR_AUTO},
    {JOB(eval.samples, COUNT, "1"), "Samples of each prompt.", .min = 1, .max = MAX_GROUP},
    {JOB(eval.temperature, REAL, "0"), "0 always takes the likeliest token."},

    {JOB(env.workers, COUNT, "auto"), "Processes that compute rewards.", .min = 1, .max = 4096, OR_AUTO},
    {JOB(env.timeout, REAL, "30"), "Seconds allowed for scoring one sample.", .above_min = true,
     .max = MAX_SECONDS},
    {JOB(env.rewards, REWARDS, NULL),
     "Their weighted sum is a sample's reward. Required without a task, whose own score is the default."},

    {JOB(algorithm.name, CHOICE, "grpo"), "The algorithm.", .fixed = true, .choices = WORDS("grpo"),
     .planned = WORDS("dr_grpo", "dapo", "gspo", "cispo", "rloo", "reinforce_pp", "ppo", "distill", "sft")},
    {JOB(algorithm.kl, REAL, "0.001"),
     "The weight in the loss of the KL divergence from the original model."},
    {JOB(algorithm.clip_low, REAL, "0.2"), "The probability ratio is clipped this far below 1.", .max = 1},
    {JOB(algorithm.clip_high, REAL, "0.2"), "The probability ratio is clipped this far above 1."},
    {JOB(algorithm.dual_clip, REAL, "3"),
     "The most that the ratio counts for where the advantage is negative.", .min = 1, .above_min = true},
    {JOB(algorithm.aggregation, CHOICE, "token_mean"),
     "Weighs every token alike, weighs every sample alike, or divides the sum by samples × `max_new_tokens`.",
     .choices = WORDS("token_mean", "sequence_mean", "constant")},
    {JOB(algorithm.advantage_scale, CHOICE, "group"),
     "Whose standard deviation of rewards divides an advantage.", .choices = WORDS("group", "batch", "none")},
    {JOB(algorithm.advantage_epsilon, REAL, "1e-6"), "Added to that standard deviation."},

    {JOB(trainer.lr, REAL, "1e-6"), "AdamW's learning rate, at its peak."},
    {JOB(trainer.warmup_steps, COUNT, "0"), "Steps over which the learning rate rises to its peak."},
    {JOB(trainer.schedule, CHOICE, "constant"), "How it then falls to `min_lr`.",
     .choices = WORDS("constant", "linear", "cosine")},
    {JOB(trainer.min_lr, REAL, "0"), "Where a falling schedule ends. At most `lr`."},
    {JOB(trainer.beta1, REAL, "0.9"), "The decay of AdamW's first moment.", .max = 1, .below_max = true},
    {JOB(trainer.beta2, REAL, "0.999"), "The decay of AdamW's second moment.", .max = 1, .below_max = true},
    {JOB(trainer.epsilon, REAL, "1e-8"), "Added to the root of the second moment.", .above_min = true},
    {JOB(trainer.weight_decay, REAL, "0.01"),
     "AdamW's decoupled weight decay. It applies to every parameter, norms and biases too."},
    {JOB(trainer.clip_norm, REAL, "1"), "A longer gradient is scaled to this norm; 0 turns that off."},
    {JOB(trainer.updates, COUNT, "1"),
     "A step's prompts are cut into this many optimizer updates. At most `rollout.prompts`.", .fixed = true,
     .min = 1},
    {JOB(trainer.epochs, COUNT, "1"), "Passes over a step's samples.", .fixed = true, .min = 1, .max = 1024},
    {JOB(trainer.micro_tokens, COUNT, "auto"), "Tokens in a micro-batch. It affects rounding.", .min = 1,
     .max = MAX_TOKENS, OR_AUTO},
    {JOB(trainer.recompute, SWITCH, "auto"),
     "Saves memory by computing activations again in the backward pass. It changes no result."},
    {JOB(trainer.tp, COUNT, "auto"), "The trainer's tensor-parallel size. `auto` is 1.", RANKS_OR_AUTO},

    {JOB(reference.tp, COUNT, "auto"),
     "The reference's tensor-parallel size. `auto` is the trainer's if that fits its pool, or else 1.",
     RANKS_OR_AUTO},

    {JOB(sync.bucket_mb, COUNT, "64"), "Weights travel between ranks in buckets of at most this many MiB.",
     .min = 1, .max = 1024},
    {JOB(sync.verify, FLAG, "false"),
     "Compares checksums of the weights that were sent and those that arrived."},

    {JOB(checkpoint.every, COUNT, "20"), "Steps between checkpoints; 0 is never."},
    {JOB(checkpoint.keep, COUNT, "2"), "How many of the newest checkpoints stay.", .min = 1},

    {JOB(export.dtype, CHOICE, "auto"),
     "The number format of the trained model. `auto` is the source's; `none` writes no model.",
     .choices = WORDS("auto", "bf16", "fp16", "fp32", "none")},

    {JOB(log.samples, COUNT, "4"), "Samples of each step that go to `samples.jsonl`.", .word = "all"},
};

static const Setting reward_rows[] = {
    {REWARD(type, CHOICE, NULL), "Required. `- math` is short for `- {type: math}`.",
     .choices = reward_type_names, .planned = WORDS("python")},
    {REWARD(name, TEXT, NULL), "Names the reward in metrics. By default its type, then `regex_2` and so on."},
    {REWARD(weight, REAL, "1"), "Multiplies the reward. A negative one makes it a penalty.", .min = -1e6,
     .max = 1e6},
    {REWARD(pattern, TEXT, NULL), "For `regex`, which requires it: a PCRE2 pattern."},
    {REWARD(strict, FLAG, "false"), "For `math`: only an answer marked with `####` or `\\boxed` counts."},
};

static const Setting set_rows[] = {
    {SET(path, LOCATION, NULL), "Required. `- rows.csv` is short for `- {path: rows.csv}`."},
    {SET(name, TEXT, NULL), "The source of rows with no `data_source`. By default the file's name."},
    {SET(weight, REAL, NULL), "The set's share of the training prompts; 1 if only others have a weight.",
     .min = 1e-6, .max = 1e6},
    {SET(prompt_key, TEXT, NULL), "In place of `data.prompt_key`."},
    {SET(answer_key, TEXT, NULL), "In place of `data.answer_key`."},
    {SET(completion_key, TEXT, NULL), "In place of `data.completion_key`."},
    {SET(system, TEXT, NULL), "In place of `data.system`."},
    {SET(template, TEXT, NULL), "In place of `data.template`."},
};

static const Setting pool_rows[] = {
    {POOL(roles, CHOICES, NULL),
     "Required. Each role is in one pool; the reference by default in the trainer's.", .choices = role_names},
    {POOL(ranks, COUNTS, NULL), "Required. Each run of TP ranks in this list holds one replica.",
     .max = MAX_RANKS - 1},
    {POOL(device, CHOICE, "auto"), "`auto` is the job's `device`.", .choices = device_names},
};

const SettingTable set_settings = {set_rows, LENGTH(set_rows)};
const SettingTable pool_settings = {pool_rows, LENGTH(pool_rows)};
const SettingTable job_settings = {job_rows, LENGTH(job_rows)};
const SettingTable reward_settings = {reward_rows, LENGTH(reward_rows)};
