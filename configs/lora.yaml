# LoRA: the quickstart's model stays at its random weights, and adapters of rank 8 learn to reverse digits.
steps: 200

model:
  model_type: llama
  hidden_size: 64
  intermediate_size: 128
  num_hidden_layers: 2
  num_attention_heads: 4
  num_key_value_heads: 2
  vocab_size: 12
  tie_word_embeddings: false
  initializer_range: 0.09 # the head is frozen, and at the default of 0.02 it could never give sharp logits
alphabet: "0123456789="

task: {name: reverse, length: 3}

lora:
  rank: 8
  alpha: 16
  targets: all-linear
  b_lr_ratio: 4

rollout:
  prompts: 32
  group: 8
  max_new_tokens: 3
algorithm:
  kl: 0.1 # against the frozen weights, which takes no memory
trainer:
  lr: 2e-3
  warmup_steps: 10
  schedule: cosine
eval:
  prompts: 256
