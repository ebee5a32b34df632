# A smaller model learns, on its own samples, from the teacher that sft.yaml trains:
#
#     baton run configs/algorithms/sft.yaml
#     baton run configs/algorithms/distill.yaml
steps: 200
model: {model_type: llama, hidden_size: 64, intermediate_size: 128, num_hidden_layers: 2,
        num_attention_heads: 4, num_key_value_heads: 2, vocab_size: 12}
alphabet: "0123456789="
task: reverse
rollout: {prompts: 64, group: 4, max_new_tokens: 3}
algorithm:
  name: distill
teacher:
  model: ../../runs/sft/model
  gate_samples: 2 # prompts that the teacher gets wrong learn from their rewards; 0 trusts it on all
trainer: {lr: 1e-3, updates: 2, warmup_steps: 10, schedule: cosine}
eval: {prompts: 256}
