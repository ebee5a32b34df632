output: lora
model: base
steps: 2
data: {train: train.jsonl, chat: true}
rollout: {prompts: 2, group: 4, max_new_tokens: 3}
log: {samples: 1, trace_mb: 0}
env:
  rewards:
    - {type: regex, pattern: '^[0-4]'}
lora: {rank: 2, alpha: 4, targets: [q_proj, down_proj]}
trainer: {lr: 0.01}
