# Benchmark: the shape of SmolLM2-135M, with random weights. Every completion runs to its full length.
steps: 4
device: cpu
model:
  model_type: llama
  hidden_size: 576
  num_hidden_layers: 30
  num_attention_heads: 9
  num_key_value_heads: 3
  intermediate_size: 1536
  vocab_size: 49152
  tie_word_embeddings: true
  rope_theta: 100000
task: {name: random, length: 64}
rollout: {prompts: 2, group: 8, max_new_tokens: 32, ignore_eos: true}
algorithm: {kl: 0.04}
eval: {prompts: 0}
checkpoint: {every: 0}
export: {dtype: none}
