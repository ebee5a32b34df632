# For `baton plan`: the shape of Llama-3.1-70B, in a batch for a thousand GPUs.
steps: 500
device: cuda
model:
  model_type: llama
  hidden_size: 8192
  num_hidden_layers: 80
  num_attention_heads: 64
  num_key_value_heads: 8
  intermediate_size: 28672
  vocab_size: 128256
  max_position_embeddings: 131072
  rope_theta: 500000
task: {name: random, length: 512}
rollout: {prompts: 1024, group: 8, max_new_tokens: 4096, ignore_eos: true}
algorithm: {kl: 0.04}
trainer: {micro_tokens: 8192}
eval: {prompts: 0}
