# Benchmark: the model of `main`, with fewer prompts, and completions of 8,192 tokens.
steps: 4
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
task: {name: random, length: 256}
rollout: {prompts: 8, group: 8, max_new_tokens: 8192, ignore_eos: true}
algorithm: {kl: 0.04}
eval: {prompts: 0}
checkpoint: {every: 0}
export: {dtype: none}
