# For bench/shard.py and `baton plan`: the shape of Qwen3-32B on four hosts. Every completion runs to its full length.
steps: 100
device: cuda
workers: 32
model:
  model_type: qwen3
  hidden_size: 5120
  num_hidden_layers: 64
  num_attention_heads: 64
  num_key_value_heads: 8
  head_dim: 128
  intermediate_size: 25600
  vocab_size: 151936
  max_position_embeddings: 131072
  tie_word_embeddings: false
  rope_theta: 1000000
task: {name: random, length: 512}
rollout: {prompts: 128, group: 8, max_new_tokens: 1920, ignore_eos: true}
algorithm: {kl: 0.04}
trainer: {tp: 8, micro_tokens: 8192}
eval: {prompts: 0}
