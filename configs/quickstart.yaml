# A tiny model learns, from random weights and by reward alone, to write three digits backwards.
steps: 300

# The keys of a config.json, in place of a name or a folder, give a model with random weights.
model:
  model_type: llama
  hidden_size: 64
  intermediate_size: 128
  num_hidden_layers: 2
  num_attention_heads: 4
  num_key_value_heads: 2
  vocab_size: 12
  tie_word_embeddings: false
alphabet: "0123456789=" # with the end token, 12 tokens

task: {name: reverse, length: 3} # "381=" earns a third for each right digit of "183"

rollout:
  prompts: 64
  group: 16
  max_new_tokens: 3
algorithm:
  kl: 0.05
trainer:
  lr: 1e-3
  warmup_steps: 10
  schedule: cosine
eval:
  prompts: 256
checkpoint:
  every: 100
