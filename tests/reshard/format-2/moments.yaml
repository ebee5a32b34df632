output: moments
model:
  model_type: qwen2
  hidden_size: 8
  intermediate_size: 16
  num_hidden_layers: 1
  num_attention_heads: 2
  num_key_value_heads: 1
  vocab_size: 12
  tie_word_embeddings: true
alphabet: '0123456789='
task: {name: reverse, length: 2}
steps: 2
rollout: {prompts: 4, group: 8, max_new_tokens: 2}
eval: {prompts: 2}
log: {samples: 1, trace_mb: 0}
trainer: {lr: 0.01, moments: 8bit}
