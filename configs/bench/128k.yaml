# Benchmark: the model of `main` on samples of 128,000 tokens, nearly all of them prompt.
steps: 1
device: cuda
model:
  model_type: qwen2
  hidden_size: 1536
  num_hidden_layers: 28
  num_attention_heads: 12
  num_key_value_heads: 2
  intermediate_size: 8960
  vocab_size: 151936
  tie_word_embeddings: true
  rope_theta: 1000000
  max_position_embeddings: 131072
task: {name: random, length: 127872}
rollout: {prompts: 1, group: 4, max_new_tokens: 128, ignore_eos: true}
algorithm: {kl: 0.04}
eval: {prompts: 0}
checkpoint: {every: 0}
export: {dtype: none}
