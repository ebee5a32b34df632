output: critic
model: base
steps: 2
data: {train: train.jsonl, chat: true}
rollout: {prompts: 2, group: 4, max_new_tokens: 3}
log: {samples: 1, trace_mb: 0}
env:
  rewards:
    - {type: python, path: reward.py}
algorithm: {name: ppo}
critic: {lr: 0.01}
max_workers: 2
trainer: {lr: 0.01, tp: 2}
