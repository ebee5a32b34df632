# Reward functions written for verl, TRL and OpenRLHF, side by side. Try them with no model:
#   baton reward examples/rewards.yaml examples/rows.jsonl
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: {train: rows.jsonl, chat: true}
env:
  rewards:
    - {type: python, name: right, path: verl_reward.py}
    - {type: python, name: work, path: trl_reward.py, function: shows_work, weight: 0.25}
    - {type: python, name: mention, path: openrlhf_reward.py, weight: 0.5}
