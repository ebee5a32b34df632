# REINFORCE++ whitens returns over the whole step, so one sample of each prompt is enough.
steps: 200
model: {model_type: llama, hidden_size: 64, intermediate_size: 128, num_hidden_layers: 2,
        num_attention_heads: 4, num_key_value_heads: 2, vocab_size: 12}
alphabet: "0123456789="
task: reverse
rollout: {prompts: 512, group: 1, max_new_tokens: 3}
algorithm:
  name: reinforce_pp
  kl: 0.01
trainer: {lr: 1e-3, updates: 2, warmup_steps: 10, schedule: cosine}
eval: {prompts: 256}
