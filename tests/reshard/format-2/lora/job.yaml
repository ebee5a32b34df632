output: .
seed: 0
steps: 2
device: cpu
workers: auto
max_workers: auto
threads: 1
placement: auto
replan: true
numerics: exact
max_tp: 1
timeout: 600.0
startup_timeout: 3600.0
time_limit: 0.0
max_restarts: 5
hosts: []
model: ../base
weights: pretrained
alphabet: null
python: null
task:
  name: none
  length: 3
data:
  train: ../train.jsonl
  eval: null
  prompt_key: prompt
  answer_key: answer
  completion_key: null
  chat: true
  system: null
  template: null
  template_variables: null
  shuffle: true
  max_prompt_tokens: auto
  long_prompts: error
rollout:
  prompts: 2
  group: 4
  max_new_tokens: 3
  temperature: 1.0
  top_p: 1.0
  top_k: 0
  stop: []
  ignore_eos: false
  tail_median: 0
  max_lag: 0
  tp: auto
  max_sequences: auto
  prefill_tokens: auto
  kv_tokens: auto
  waiting_kv: auto
  host_kv_gib: 4.0
eval:
  every: 0
  prompts: auto
  samples: 1
  temperature: 0.0
  pass_reward: 1.0
env:
  workers: auto
  max_workers: auto
  timeout: 30.0
  start_timeout: 300.0
  on_failure: zero
  max_failure_rate: 0.5
  tools: []
  max_turns: 0
  max_calls: 16
  max_reply_bytes: 16384
  max_observation_tokens: 1024
  sandbox:
    isolation: bubblewrap
    cpu_seconds: 10
    memory_mb: 1024
    processes: 8
    output_kb: 1024
  rewards:
  - type: regex
    name: regex
    weight: 1.0
    pattern: '^[0-4]'
algorithm:
  name: grpo
  advantage: group
  advantage_scale: group
  advantage_epsilon: 1.0e-06
  gamma: 1.0
  lambda: 1.0
  surrogate: clipped_ratio
  ratio: token
  clip_low: 0.2
  clip_high: 0.2
  dual_clip: 3.0
  clamp: true
  aggregation: token_mean
  mask_cut: false
  kl: 0.001
  kl_in: loss
  kl_estimator: k3
  kl_times_ratio: false
  entropy: 0.0
  dynamic_sampling: false
  max_resamples: 10
  stale_weight: token
  stale_limit: 2.0
  stale_excess: truncate
trainer:
  lr: 0.01
  warmup_steps: 0
  schedule: constant
  min_lr: 0.0
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
  weight_decay: 0.01
  clip_norm: 1.0
  moments: fp32
  updates: 1
  epochs: 1
  micro_tokens: auto
  recompute: auto
  recompute_layers: auto
  reuse: true
  offload: auto
  tp: auto
lora:
  rank: 2
  alpha: 4.0
  targets:
  - q_proj
  - down_proj
  b_lr_ratio: 1.0
reference:
  tp: auto
  offload: auto
critic:
  model: null
  lr: 1.0e-05
  clip: 0.5
  warmup_steps: 0
  tp: auto
teacher:
  model: null
  gate_samples: 0
  gate_threshold: 0.5
  tp: auto
reward_model:
  model: null
  weight: 1.0
  max_tokens: auto
  tp: auto
sync:
  bucket_mb: 64
  verify: false
checkpoint:
  every: 20
  keep: 2
  snapshot_mb: auto
export:
  dtype: auto
  format: auto
log:
  samples: 1
  serve: true
  address: '127.0.0.1'
  port: auto
  tensorboard: true
  wandb: null
  trace_mb: 0
  timeout: 120.0
