output: .
seed: 0
steps: 2
device: cpu
workers: auto
max_workers: auto
threads: 1
placement: auto
numerics: exact
max_tp: 1
timeout: 600.0
model:
  model_type: llama
  hidden_size: 8
  intermediate_size: 16
  num_hidden_layers: 1
  num_attention_heads: 2
  num_key_value_heads: 1
  vocab_size: 12
  tie_word_embeddings: true
weights: random
alphabet: '0123456789='
task:
  name: reverse
  length: 2
data:
  train: null
  eval: null
  prompt_key: prompt
  answer_key: answer
  chat: false
  system: null
  template: null
  template_variables: null
  shuffle: true
  max_prompt_tokens: auto
  long_prompts: error
rollout:
  prompts: 4
  group: 8
  max_new_tokens: 2
  temperature: 1.0
  top_p: 1.0
  top_k: 0
  stop: []
  ignore_eos: false
  max_lag: 0
  tp: auto
  max_sequences: auto
  prefill_tokens: auto
  kv_tokens: auto
eval:
  every: 0
  prompts: 2
  samples: 1
  temperature: 0.0
env:
  workers: auto
  timeout: 30.0
  rewards:
  - type: task
    name: task
    weight: 1.0
algorithm:
  name: grpo
  kl: 0.001
  clip_low: 0.2
  clip_high: 0.2
  dual_clip: 3.0
  aggregation: token_mean
  advantage_scale: group
  advantage_epsilon: 1.0e-06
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
  updates: 1
  epochs: 1
  micro_tokens: auto
  recompute: auto
  tp: auto
reference:
  tp: auto
sync:
  bucket_mb: 64
  verify: false
checkpoint:
  every: 20
  keep: 2
export:
  dtype: none
log:
  samples: 4
