# Benchmark: a small model on the CPU, with lengths that are log-normal (median 16, sigma 1) and cut at 256.
steps: 24
device: cpu
model:
  model_type: llama
  hidden_size: 384
  num_hidden_layers: 8
  num_attention_heads: 6
  num_key_value_heads: 2
  intermediate_size: 1024
  vocab_size: 4096
  tie_word_embeddings: true
task: {name: random, length: 16}
rollout: {prompts: 4, group: 8, max_new_tokens: 256, ignore_eos: true, tail_median: 16}
algorithm: {kl: 0}
eval: {prompts: 0}
checkpoint: {every: 0}
export: {dtype: none}
