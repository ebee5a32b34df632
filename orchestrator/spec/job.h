// A job, as its file and the command line give it. Fields are named as their keys, which
// docs/settings.md explains. Absent text is NULL, and every path is absolute.
#pragma once

#include "envs/catalog.h"
#include "envs/rewards.h"
#include "envs/tools.h"
#include "rollout/parking.h"
#include "trainer/settings.h"

#include <jansson.h>
#include <stdint.h>

// What a count holds for the word `auto`, and `log.samples` for `all`.
enum { JOB_AUTO = -1, JOB_ALL = -1 };
enum { JOB_ALL_LAYERS = 1 << 16 }; // `trainer.recompute: true`

typedef enum { JOB_DEVICE_AUTO, JOB_DEVICE_CPU, JOB_DEVICE_CUDA } JobDevice;
typedef enum {
    JOB_PLACEMENT_AUTO,
    JOB_PLACEMENT_COLOCATED,
    JOB_PLACEMENT_SPLIT,
    JOB_PLACEMENT_POOLS
} JobPlacementKind;
typedef enum { JOB_NUMERICS_EXACT, JOB_NUMERICS_FAST } JobNumerics;
typedef enum { JOB_WEIGHTS_PRETRAINED, JOB_WEIGHTS_RANDOM } JobWeights;
typedef enum { JOB_LONG_PROMPTS_ERROR, JOB_LONG_PROMPTS_SKIP } JobLongPrompts;
typedef enum {
    JOB_EXPORT_AUTO,
    JOB_EXPORT_BF16,
    JOB_EXPORT_FP16,
    JOB_EXPORT_FP32,
    JOB_EXPORT_NONE
} JobExport;

typedef enum { JOB_FORMAT_AUTO, JOB_FORMAT_ADAPTER, JOB_FORMAT_MERGED } JobFormat;

// Exactly one is set.
typedef struct {
    char *name;     // a hub name, or a folder if it begins with '/'
    json_t *config; // the keys of a config.json
} JobModel;

typedef struct {
    ToolSpec *items;
    int32_t count;
} ToolList;

typedef struct {
    RewardSpec *items;
    int32_t count;
} RewardList;

typedef struct {
    int32_t *items;
    int32_t count;
} IntegerList;

typedef struct {
    IntegerList roles, ranks;
    JobDevice device; // auto is the job's
} JobPool;

typedef struct {
    JobPlacementKind kind;
    JobPool *pools; // of JOB_PLACEMENT_POOLS
    int32_t count;
} JobPlacement;

// One data file. Where a key or a text is NULL, that of JobData holds.
typedef struct {
    char *path; // or a URL
    char *name;
    double weight; // 0 if none is given
    char *prompt_key, *answer_key, *completion_key, *system, *template;
} JobSet;

typedef struct {
    JobSet *items;
    int32_t count;
} SetList;

typedef struct {
    SetList train, eval;
    char *prompt_key, *answer_key, *completion_key;
    bool chat;
    char *system;
    char *template;             // text with {column} fields
    json_t *template_variables; // an object, or NULL
    bool shuffle;
    int32_t max_prompt_tokens; // or JOB_AUTO
    JobLongPrompts long_prompts;
} JobData;

typedef struct {
    int32_t prompts, group, max_new_tokens;
    double temperature, top_p;
    int32_t top_k;
    TextList stop;
    bool ignore_eos;
    int32_t tail_median; // 0 is off
    int32_t max_lag;
    int32_t tp, max_sequences, prefill_tokens, kv_tokens; // or JOB_AUTO
    ParkingPolicy waiting_kv;
    double host_kv_gib;
} JobRollout;

typedef struct {
    int32_t every;
    int32_t prompts; // JOB_AUTO is every row of data.eval; a job with a task always has a number
    int32_t samples;
    double temperature, pass_reward;
    TextList pass_by; // names of rewards
} JobEval;

typedef enum { JOB_FAILURE_LOWEST, JOB_FAILURE_ZERO, JOB_FAILURE_IGNORE, JOB_FAILURE_STOP } JobFailurePolicy;

typedef struct {
    int32_t workers, max_workers; // or JOB_AUTO
    double timeout, start_timeout;
    JobFailurePolicy on_failure;
    double max_failure_rate;
    ToolList tools;
    int32_t max_turns, max_calls, max_reply_bytes, max_observation_tokens;
    Catalog catalog; // no setting: a rank fills it before it opens the prompts
    SandboxSpec sandbox;
    RewardList rewards; // empty only with a reward model, or where nothing is learned from rewards
} JobEnv;

typedef struct {
    JobModel model; // absent: the job's, with a new head
    double lr, clip;
    int32_t warmup_steps;
    int32_t tp; // or JOB_AUTO
} JobCritic;

typedef struct {
    JobModel model;
    int32_t gate_samples;
    double gate_threshold;
    int32_t tp; // or JOB_AUTO
} JobTeacher;

typedef struct {
    JobModel model; // absent where the job has no reward model
    double weight;
    int32_t max_tokens, tp; // or JOB_AUTO
} JobRewardModel;

typedef struct {
    double lr;
    int32_t warmup_steps;
    ScheduleKind schedule;
    double min_lr, beta1, beta2, epsilon, weight_decay, clip_norm;
    MomentFormat moments;
    int32_t updates, epochs;
    int32_t micro_tokens, tp, cp;   // or JOB_AUTO
    int32_t recompute;              // the most layers, or JOB_AUTO
    int32_t offload, shard_weights; // 0, 1 or JOB_AUTO
} JobTrainer;

typedef struct {
    char *output;
    uint64_t seed;
    int32_t steps;
    JobDevice device;
    int32_t workers, max_workers, threads, max_tp; // or JOB_AUTO
    JobPlacement placement;
    bool replan;
    JobNumerics numerics;
    double timeout, startup_timeout, time_limit;
    int32_t max_restarts;
    TextList hosts;
    JobModel model;
    JobWeights weights; // always random where the model is a config
    char *alphabet;
    char *python;
    TaskSpec task; // TASK_NONE where the job has data
    JobData data;
    JobRollout rollout;
    JobEval eval;
    JobEnv env;
    Algorithm algorithm;
    JobTrainer trainer;
    struct {
        int32_t rank;
        double alpha, b_lr_ratio;
        IntegerList targets; // of lora_target_names
    } lora;
    struct {
        JobModel model;  // absent: the job's
        int32_t tp;      // or JOB_AUTO
        int32_t offload; // 0, 1 or JOB_AUTO
    } reference;
    JobCritic critic;
    JobTeacher teacher;
    JobRewardModel reward_model;
    struct {
        int32_t bucket_mb;
        bool verify;
    } sync;
    struct {
        int32_t every, keep;
        int32_t snapshot_mb; // or JOB_AUTO
    } checkpoint;
    struct {
        JobExport dtype;
        JobFormat format;
    } export;
    struct {
        int32_t samples; // or JOB_ALL
        bool serve, tensorboard;
        char *address;
        int32_t port; // or JOB_AUTO
        char *wandb;
        int32_t trace_mb;
        double timeout;
    } log;
    char *upgrade_steps; // no setting: for the removed keys that it was given, or NULL
} Job;

// False for sft, and for distillation with no gate: their rewards, if any, are only measured.
static inline bool job_learns_from_rewards(const Job *job) {
    AdvantageKind kind = job->algorithm.advantage;
    return kind != ADVANTAGE_ONE && (kind != ADVANTAGE_TEACHER || job->teacher.gate_samples > 0);
}

// Whether its episodes may call tools, and so have several turns.
static inline bool job_has_turns(const Job *job) {
    return job->env.tools.count > 0 && job->algorithm.name != ALGORITHM_SFT;
}
