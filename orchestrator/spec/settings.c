#include "orchestrator/spec/settings.h"

#include "orchestrator/spec/lora.h"
#include "orchestrator/spec/presets.h"
#include "orchestrator/spec/roles.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define JOB(field, kind, default_value) #field, offsetof(Job, field), SETTING_##kind, default_value
#define REWARD(field, kind, default_value) #field, offsetof(RewardSpec, field), SETTING_##kind, default_value
#define POOL(field, kind, default_value) #field, offsetof(JobPool, field), SETTING_##kind, default_value
#define SET(field, kind, default_value) #field, offsetof(JobSet, field), SETTING_##kind, default_value
#define TOOL(field, kind, default_value) #field, offsetof(ToolSpec, field), SETTING_##kind, default_value
#define EXTERNAL(spec, field, kind, default_value)                                                           \
#field, offsetof(spec, external.field), SETTING_##kind, default_value
#define REWARD_IS(type) (1U << REWARD_##type)
#define TOOL_IS(type) (1U << TOOL_##type)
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
     "Which roles share which ranks; see [Layouts](layouts.md). `auto` leaves it to the "
     "[planner](planner.md).",
     .choices = WORDS("auto", "colocated", "split")},
    {JOB(replan, FLAG, "true"),
     "Whether a running job may move by itself, within what is left on `auto`, when that pays."},
    {JOB(numerics, CHOICE, "exact"),
     "`exact` gives the same weights on any number of workers; `fast` lets libraries sum in their own order.",
     .choices = WORDS("exact", "fast")},
    {JOB(max_tp, COUNT, "auto"),
     "The largest [TP](layouts.md#valid-sizes) that the planner may choose; `auto` is the model's largest. "
     "It changes no result.",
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
    {JOB(python, PATH, NULL),
     "The interpreter for Python rewards, tools and Parquet. By default `$BATON_PYTHON`, the active "
     "environment's, or `python3`."},

    {"task.name", offsetof(Job, task.kind), SETTING_CHOICE, "none",
     "A [built-in task](rewards.md#tasks), in place of data. `task: sort` is short for `task: {name: sort}`.",
     .fixed = true, .choices = task_names},
    {JOB(task.length, COUNT, "3"), "Digits in a prompt; tokens for `random`; numbers for `countdown`.",
     .fixed = true, .min = 1, .max = MAX_TOKENS},

    {JOB(data.train, SETS, NULL), "The [rows](data.md) to train on. Required without a task.",
     .items = &set_settings, .fixed = true},
    {JOB(data.eval, SETS, NULL), "Held-out rows.", .items = &set_settings},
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
    {JOB(rollout.tail_median, COUNT, "0"),
     "For benchmarks: ends each sample at a length that is log-normal, with this median and sigma 1. 0 is "
     "off.",
     .max = MAX_TOKENS},
    {JOB(rollout.max_lag, COUNT, "0"),
     "Steps by which a token's sampler may trail the trainer. Above 0, [rollout runs "
     "ahead](asynchronous.md).",
     .max = 64},
    {JOB(rollout.tp, COUNT, "auto"), "The sampler's tensor-parallel size. `auto` leaves it to the planner.",
     RANKS_OR_AUTO},
    {JOB(rollout.max_sequences, COUNT, "auto"), "Sequences that a worker samples at once.", .min = 1,
     .max = MAX_TOKENS, OR_AUTO},
    {JOB(rollout.prefill_tokens, COUNT, "auto"), "Prompt tokens in one forward pass.", .min = 1,
     .max = MAX_TOKENS, OR_AUTO},
    {JOB(rollout.kv_tokens, COUNT, "auto"), "Tokens that a worker's KV cache holds.", .min = 1, OR_AUTO},
    {JOB(rollout.waiting_kv, CHOICE, "auto"),
     "What becomes of an episode's [KV pages](tools.md#kv-pages-during-a-call) while it waits for a tool.",
     .choices = WORDS("auto", "keep", "host", "drop")},
    {JOB(rollout.host_kv_gib, REAL, "4"), "Host memory that a worker may fill with such pages.",
     .max = 1 << 16},

    {JOB(eval.every, COUNT, "0"),
     "Steps between evaluations. With 0, only before the first step and after the last."},
    {JOB(eval.prompts, COUNT, "auto"),
     "Of each set. `auto` is every row of `data.eval`, or 64 prompts of a task. 0 turns evaluation off.",
     .max = MAX_PROMPTS, OR_AUTO},
    {JOB(eval.samples, COUNT, "1"), "Samples of each prompt. Several need an `eval.temperature` above 0.",
     .min = 1, .max = MAX_GROUP},
    {JOB(eval.temperature, REAL, "0"), "0 always takes the likeliest token."},
    {JOB(eval.pass_by, TEXTS, "[]"), "The names of the rewards that tell a right answer, for pass@k. By "
                                     "default they are [chosen](data.md#which-samples-pass)."},
    {JOB(eval.pass_reward, REAL, "1"), "A sample passes if they give at least this, before weighting.",
     .min = -1e6, .max = 1e6},

    {JOB(env.workers, COUNT, "auto"),
     "Processes that run rewards and tools. `auto` is one a rank, and [more](environments.md#the-pool) when "
     "calls wait.",
     .min = 1, .max = 4096, OR_AUTO},
    {JOB(env.max_workers, COUNT, "auto"), "Where that growth ends. `auto` is 256 a host, memory allowing.",
     .min = 1, .max = 4096, OR_AUTO},
    {JOB(env.timeout, REAL, "30"), "Seconds allowed for one call of a reward or a tool.", .above_min = true,
     .max = MAX_SECONDS},
    {JOB(env.start_timeout, REAL, "300"), "Seconds allowed for a worker to load the rewards and tools.",
     .above_min = true, .max = MAX_SECONDS},
    {JOB(env.on_failure, CHOICE, "lowest"),
     "A sample whose [reward failed](environments.md#failures) gets the lowest total of those that it is "
     "compared with, gets 0, is left out of learning, or stops the job.",
     .choices = WORDS("lowest", "zero", "ignore", "stop")},
    {JOB(env.max_failure_rate, REAL, "0.5"),
     "The job stops if a reward fails for more than this share of a step's samples.", .max = 1},
    {JOB(env.tools, RECORDS, NULL), "What the model may call.", .items = &tool_settings, .fixed = true},
    {JOB(env.max_turns, COUNT, "0"),
     "The model's [turns](tools.md#limits) in an episode. With 0, only `rollout.max_new_tokens` ends them."},
    {JOB(env.max_calls, COUNT, "16"), "Calls that run in one turn. Further ones are answered with an error.",
     .min = 1, .max = 256},
    {JOB(env.max_reply_bytes, COUNT, "16384"), "A longer reply of a tool loses its middle.", .min = 1,
     .max = 1 << 20},
    {JOB(env.max_observation_tokens, COUNT, "1024"),
     "What an environment's `reset` may add to a prompt. A longer text loses its middle.", .fixed = true,
     .max = MAX_TOKENS},
    {JOB(env.sandbox.isolation, CHOICE, "bubblewrap"),
     "What confines the [`code` reward and tool](rewards.md#the-sandbox). With `none`, the model's programs "
     "have all your rights.",
     .choices = isolation_names},
    {JOB(env.sandbox.cpu_seconds, COUNT, "10"),
     "For each of a program's processes. By the clock, the program has twice as long.", .min = 1,
     .max = MAX_SECONDS},
    {JOB(env.sandbox.memory_mb, COUNT, "1024"), "Address space of each process, in MiB.", .min = 64,
     .max = 1 << 20},
    {JOB(env.sandbox.processes, COUNT, "8"), "Processes and threads of a program at one time.", .min = 1,
     .max = 4096},
    {JOB(env.sandbox.output_kb, COUNT, "1024"), "A program that prints more KiB than this is ended.",
     .min = 1, .max = 1 << 14},
    {JOB(env.rewards, RECORDS, NULL),
     "Their weighted sum is a sample's reward. Required without a task, whose own score is the default.",
     .items = &reward_settings},

    {JOB(algorithm.name, CHOICE, "grpo"),
     "A [preset](algorithms.md#presets): it changes the defaults below, which are `grpo`'s.", .fixed = true,
     .choices = algorithm_names},
    {JOB(algorithm.advantage, CHOICE, "group"), "Where [advantages](algorithms.md#advantage) come from.",
     .fixed = true, .choices = WORDS("group", "leave_one_out", "return", "gae", "teacher", "one")},
    {JOB(algorithm.advantage_scale, CHOICE, "group"),
     "Whose standard deviation of rewards divides an advantage. `whiten` standardises over the step's "
     "tokens.",
     .choices = WORDS("group", "batch", "none", "whiten")},
    {JOB(algorithm.advantage_epsilon, REAL, "1e-6"),
     "Added to that standard deviation; for `whiten`, to the variance."},
    {JOB(algorithm.gamma, REAL, "1"), "The discount from one token to the next.", .max = 1},
    {JOB(algorithm.lambda, REAL, "1"), "GAE's trade between the critic's values (0) and the returns (1).",
     .max = 1},
    {JOB(algorithm.surrogate, CHOICE, "clipped_ratio"), "The form of a token's [loss](algorithms.md#loss).",
     .choices = WORDS("clipped_ratio", "clipped_weight", "likelihood")},
    {JOB(algorithm.ratio, CHOICE, "token"),
     "A token's own probability ratio, or the geometric mean or the product of its sample's.",
     .choices = WORDS("token", "sequence", "sequence_product")},
    {JOB(algorithm.clip_low, REAL, "0.2"), "The probability ratio is clipped this far below 1.", .max = 1},
    {JOB(algorithm.clip_high, REAL, "0.2"), "The probability ratio is clipped this far above 1."},
    {JOB(algorithm.dual_clip, REAL, "3"),
     "The most that the ratio counts for where the advantage is negative: above 1, or 0 for no limit."},
    {JOB(algorithm.clamp, FLAG, "true"), "Keeps log-ratios within ±20, and the `k3` estimate within 10."},
    {JOB(algorithm.aggregation, CHOICE, "token_mean"),
     "Weighs every token alike, weighs every sample alike, divides the sum by samples × `max_new_tokens`, or "
     "divides it by samples.",
     .choices = WORDS("token_mean", "sequence_mean", "constant", "sequence_sum")},
    {JOB(algorithm.mask_cut, FLAG, "false"), "Samples that were cut at `max_new_tokens` carry no loss."},
    {JOB(algorithm.kl, REAL, "0.001"),
     "The weight of the KL divergence from the original model. With 0 no reference is kept."},
    {JOB(algorithm.kl_in, CHOICE, "loss"), "Whether it is added to the loss, or taken from the rewards.",
     .choices = WORDS("loss", "reward")},
    {JOB(algorithm.kl_estimator, CHOICE, "k3"),
     "How it is [estimated](algorithms.md#kl-and-entropy). In the reward the default is `k1`.",
     .choices = WORDS("k1", "k2", "k3")},
    {JOB(algorithm.kl_times_ratio, FLAG, "false"),
     "Multiplies the estimate by the token's probability ratio."},
    {JOB(algorithm.entropy, REAL, "0"), "The weight of a bonus for each token's entropy."},
    {JOB(algorithm.dynamic_sampling, FLAG, "false"),
     "Drops groups whose rewards are all equal, and samples further prompts in their place."},
    {JOB(algorithm.max_resamples, COUNT, "10"),
     "The most further batches of prompts that a step samples for that.", .max = 1024},
    {JOB(algorithm.stale_weight, CHOICE, "token"),
     "The [importance weight](algorithms.md#stale-tokens) of what older weights sampled.",
     .choices = WORDS("token", "sequence", "none")},
    {JOB(algorithm.stale_limit, REAL, "2"), "The largest such weight.", .min = 1},
    {JOB(algorithm.stale_excess, CHOICE, "truncate"), "Whether a larger one becomes the limit, or 0.",
     .choices = WORDS("truncate", "drop")},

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
    {JOB(trainer.moments, CHOICE, "fp32"),
     "`8bit` keeps each of AdamW's moments in [one byte](memory.md#moments-of-8-bits), which changes the "
     "results.",
     .fixed = true, .choices = WORDS("fp32", "8bit")},
    {JOB(trainer.updates, COUNT, "1"),
     "A step's prompts are cut into this many optimizer updates. At most `rollout.prompts`.", .fixed = true,
     .min = 1},
    {JOB(trainer.epochs, COUNT, "1"), "Passes over a step's samples.", .fixed = true, .min = 1, .max = 1024},
    {JOB(trainer.micro_tokens, COUNT, "auto"),
     "Tokens in a micro-batch. A longer sample is cut into [slices](layouts.md#long-samples). It affects "
     "rounding.",
     .min = 1, .max = MAX_TOKENS, OR_AUTO},
    {JOB(trainer.recompute, SWITCH, "auto"),
     "Saves [memory](memory.md) by computing activations again in the backward pass: in all layers, in so "
     "many, or with `auto` in as few as it takes. It changes no result.",
     .max = JOB_ALL_LAYERS},
    {JOB(trainer.offload, SWITCH, "auto"), "Keeps master weights and moments in host memory; `auto`, if the "
                                           "job does not fit otherwise. It changes no result."},
    {JOB(trainer.shard_weights, SWITCH, "auto"),
     "Replicas [share out the weights](memory.md#sharded-weights) of every model that does not sample, and "
     "gather a layer only while they use it. `auto` leaves it to the planner. It changes no result."},
    {JOB(trainer.tp, COUNT, "auto"), "The trainer's tensor-parallel size. `auto` leaves it to the planner.",
     RANKS_OR_AUTO},
    {JOB(trainer.cp, COUNT, "auto"),
     "Its [context-parallel](layouts.md#long-samples) size, and the critic's: the replicas that share one "
     "long sample. `auto` leaves it "
     "to the planner. It changes no result.",
     RANKS_OR_AUTO},

    {JOB(lora.rank, COUNT, "0"),
     "Above 0, the weights are frozen and [adapters](lora.md) of this rank are trained.", .fixed = true,
     .max = 4096},
    {JOB(lora.alpha, REAL, LORA_DEFAULT_ALPHA), "An adapter's product is multiplied by `alpha / rank`.",
     .fixed = true, .min = 1e-3, .max = 1e5},
    {JOB(lora.targets, CHOICES, "all-linear"), "The modules of each layer that get an adapter.",
     .fixed = true, .choices = lora_target_names},
    {JOB(lora.b_lr_ratio, REAL, "1"), "B learns at this multiple of `trainer.lr`, as in LoRA+.",
     .above_min = true, .max = 1e6},

    {JOB(reference.model, MODEL, NULL),
     "The model that the [KL term](algorithms.md#kl-and-entropy) measures from. By default the job's. It "
     "must share the job's tokenizer.",
     .fixed = true},
    {JOB(reference.tp, COUNT, "auto"),
     "The reference's tensor-parallel size. `auto` leaves it to the planner.", RANKS_OR_AUTO},
    {JOB(reference.offload, SWITCH, "auto"), "Keeps the reference in host memory between its phases; `auto`, "
                                             "if the job then fits or is faster. It changes no result."},

    {JOB(critic.model, MODEL, NULL),
     "Where the [critic](algorithms.md#ppo) starts. By default the job's model, with a new head.",
     .fixed = true},
    {JOB(critic.lr, REAL, "1e-5"),
     "Its peak learning rate. The schedule and AdamW's settings are the trainer's."},
    {JOB(critic.clip, REAL, "0.5"), "How far a value may move in a step before its loss is clipped.",
     .above_min = true},
    {JOB(critic.warmup_steps, COUNT, "0"), "The first steps, in which only the critic learns."},
    {JOB(critic.tp, COUNT, "auto"), "Its tensor-parallel size. `auto` leaves it to the planner.",
     RANKS_OR_AUTO},

    {JOB(teacher.model, MODEL, NULL),
     "The [teacher](algorithms.md#distillation) for `distill`. It must share the job's tokenizer.",
     .fixed = true},
    {JOB(teacher.gate_samples, COUNT, "0"),
     "Answers that the teacher gives to each prompt, to show that it can teach it; 0 is no gate.",
     .max = MAX_GROUP},
    {JOB(teacher.gate_threshold, REAL, "0.5"),
     "The mean reward that they must reach. Other prompts learn by GRPO.", .min = -1e6, .max = 1e6},
    {JOB(teacher.tp, COUNT, "auto"), "Its tensor-parallel size. `auto` leaves it to the planner.",
     RANKS_OR_AUTO},

    {JOB(reward_model.model, MODEL, NULL),
     "A [sequence classifier](algorithms.md#reward-models) with one label, whose score adds to the reward."},
    {JOB(reward_model.weight, REAL, "1"), "Multiplies the score.", .min = -1e6, .max = 1e6},
    {JOB(reward_model.max_tokens, COUNT, "auto"), "It reads this many of a longer text's last tokens.",
     .min = 2, .max = MAX_TOKENS, OR_AUTO},
    {JOB(reward_model.tp, COUNT, "auto"), "Its tensor-parallel size. `auto` leaves it to the planner.",
     RANKS_OR_AUTO},

    {JOB(sync.bucket_mb, COUNT, "64"), "Weights travel between ranks in buckets of at most this many MiB.",
     .min = 1, .max = 1024},
    {JOB(sync.verify, FLAG, "false"),
     "Compares checksums of the weights that were sent and those that arrived."},

    {JOB(checkpoint.every, COUNT, "20"), "Steps between checkpoints; 0 is never."},
    {JOB(checkpoint.keep, COUNT, "2"), "How many of the newest checkpoints stay.", .min = 1},
    {JOB(checkpoint.snapshot_mb, COUNT, "auto"),
     "MiB of host memory in which a rank may hold a [checkpoint](checkpoints.md) while it is written; "
     "training "
     "waits for what does not fit. `auto` is the rank's share of half of what is free.",
     OR_AUTO},

    {JOB(export.dtype, CHOICE, "auto"),
     "The number format of the trained model. `auto` is [the one that was evaluated](models.md#exports); "
     "`none` writes "
     "no model.",
     .choices = WORDS("auto", "bf16", "fp16", "fp32", "none")},
    {JOB(export.format, CHOICE, "auto"),
     "With LoRA: PEFT's files, or a whole model with the adapters merged in. `auto` merges only into random "
     "weights.",
     .choices = export_format_names},

    {JOB(log.samples, COUNT, "4"), "Samples of each step that go to `samples.jsonl`.", .word = "all"},
    {JOB(log.serve, FLAG, "true"),
     "Serves [the run's page](metrics.md#the-page), and metrics for Prometheus."},
    {JOB(log.address, TEXT, "127.0.0.1"), "Where that server listens. Only the samples need its token."},
    {JOB(log.port, COUNT, "auto"), "Its port. `auto` is the first free one from 8640 on, and 0 is any.",
     .max = 65535, OR_AUTO},
    {JOB(log.tensorboard, FLAG, "true"), "Writes TensorBoard's event files."},
    {JOB(log.wandb, TEXT, NULL), "A Weights & Biases project to log to."},
    {JOB(log.trace_mb, COUNT, "32"), "MiB of its newest trace that each rank keeps; 0 is no trace."},
    {JOB(log.timeout, REAL, "120"), "Seconds that a job waits at its end for metrics to be exported.",
     .above_min = true, .max = 240},
};

static const Setting reward_rows[] = {
    {REWARD(type, CHOICE, NULL), "Required. `- math` is short for `- {type: math}`.",
     .choices = reward_type_names},
    {REWARD(name, TEXT, NULL), "Names the reward in metrics. By default its type, then `regex_2` and so on."},
    {REWARD(weight, REAL, "1"), "Multiplies the reward. A negative one makes it a penalty.", .min = -1e6,
     .max = 1e6},
    {REWARD(sources, TEXTS, "[]"), "It applies only to rows with such a `data_source`, or from a set of such "
                                   "a name. By default [to all](rewards.md#several-tasks-in-one-job)."},
    {REWARD(pattern, TEXT, NULL),
     "A PCRE2 pattern, which `regex` requires. For `exact`, it picks the answer out of the completion.",
     .only = REWARD_IS(REGEX) | REWARD_IS(EXACT)},
    {REWARD(ignore_case, FLAG, "false"), "For `exact`: letters match in either case.",
     .only = REWARD_IS(EXACT)},
    {REWARD(buffer_tokens, COUNT, "auto"),
     "For `length`: the last tokens of `rollout.max_new_tokens`, over which the penalty grows. `auto` is a "
     "fifth.",
     .min = 1, .max = MAX_TOKENS, OR_AUTO, .only = REWARD_IS(LENGTH)},
    {REWARD(tests_key, TEXT, NULL),
     "For `code`: the column with a row's tests, unless it has one of the usual names.",
     .only = REWARD_IS(CODE)},
    {REWARD(strict, FLAG, "false"), "For `math`: only an answer marked with `####` or `\\boxed` counts.",
     .only = REWARD_IS(MATH)},
    {EXTERNAL(RewardSpec, path, PATH, NULL), "For `python`, `program` and `plugin`: the file.",
     .only = REWARD_IS(PYTHON) | REWARD_IS(PROGRAM) | REWARD_IS(PLUGIN),
     .needed = REWARD_IS(PROGRAM) | REWARD_IS(PLUGIN)},
    {EXTERNAL(RewardSpec, function, TEXT, NULL),
     "For `python`: a name in the file, by default `compute_score` or `reward_func`. Without a file, a "
     "dotted "
     "name such as `trl.rewards.accuracy_reward`.",
     .only = REWARD_IS(PYTHON)},
    {EXTERNAL(RewardSpec, options, MAPPING, NULL),
     "For `python`: keyword arguments of the function, or of its factory. A `program` or `plugin` gets them "
     "when it starts.",
     .only = REWARD_IS(PYTHON) | REWARD_IS(PROGRAM) | REWARD_IS(PLUGIN)},
    {EXTERNAL(RewardSpec, style, CHOICE, "auto"),
     "For `python`: how the function is called. `auto` goes by its signature.", .choices = reward_style_names,
     .only = REWARD_IS(PYTHON)},
    {EXTERNAL(RewardSpec, threads, FLAG, "false"),
     "For `python`: many calls may run at once, on threads, in place of one on the main thread.",
     .only = REWARD_IS(PYTHON)},
    {EXTERNAL(RewardSpec, args, TEXTS, "[]"), "For `program`: its arguments.", .only = REWARD_IS(PROGRAM)},
    {EXTERNAL(RewardSpec, url, TEXT, NULL), "For `http`, which requires it.", .only = REWARD_IS(HTTP),
     .needed = REWARD_IS(HTTP)},
    {EXTERNAL(RewardSpec, retries, COUNT, "3"), "For `http`: further attempts, within `env.timeout`.",
     .max = 100, .only = REWARD_IS(HTTP)},
};

static const Setting tool_rows[] = {
    {TOOL(type, CHOICE, NULL), "Required. A bare word is short for `{type: word}`.",
     .choices = tool_type_names},
    {TOOL(name, TEXT, NULL),
     "For `environment`, where a job has several: what a row's `environment` calls it. By default its "
     "class's name.",
     .only = TOOL_IS(ENVIRONMENT)},
    {EXTERNAL(ToolSpec, path, PATH, NULL), "For `python`, `environment` and `program`: the file.",
     .only = TOOL_IS(PYTHON) | TOOL_IS(ENVIRONMENT) | TOOL_IS(PROGRAM), .needed = TOOL_IS(PROGRAM)},
    {EXTERNAL(ToolSpec, function, TEXT, NULL),
     "For `python`, which requires it: a name in the file or, without one, a dotted name.",
     .only = TOOL_IS(PYTHON), .needed = TOOL_IS(PYTHON)},
    {"class", offsetof(ToolSpec, class_name), SETTING_TEXT, NULL,
     "For `environment`, which requires it: the same for a class, or a function that makes an object.",
     .only = TOOL_IS(ENVIRONMENT), .needed = TOOL_IS(ENVIRONMENT)},
    {EXTERNAL(ToolSpec, options, MAPPING, NULL),
     "For `environment`: keyword arguments of the class. A `program` gets them when it starts.",
     .only = TOOL_IS(ENVIRONMENT) | TOOL_IS(PROGRAM)},
    {EXTERNAL(ToolSpec, threads, FLAG, "false"),
     "For `python` and `environment`: many calls may run at once, on threads, in place of one on the main "
     "thread.",
     .only = TOOL_IS(PYTHON) | TOOL_IS(ENVIRONMENT)},
    {EXTERNAL(ToolSpec, args, TEXTS, "[]"), "For `program`: its arguments.", .only = TOOL_IS(PROGRAM)},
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
     "Required. Each role is in one pool; all but the rollout by default in the trainer's.",
     .choices = role_names},
    {POOL(ranks, COUNTS, NULL), "Required. Each run of TP ranks in this list holds one replica.",
     .max = MAX_RANKS - 1},
    {POOL(device, CHOICE, "auto"), "`auto` is the job's `device`.", .choices = device_names},
};

const SettingTable set_settings = {set_rows, LENGTH(set_rows), sizeof(JobSet), "set"};
const SettingTable pool_settings = {pool_rows, LENGTH(pool_rows), sizeof(JobPool), "pool"};
const SettingTable job_settings = {job_rows, LENGTH(job_rows)};
const SettingTable reward_settings = {reward_rows, LENGTH(reward_rows), sizeof(RewardSpec), "reward"};
const SettingTable tool_settings = {tool_rows, LENGTH(tool_rows), sizeof(ToolSpec), "tool"};
