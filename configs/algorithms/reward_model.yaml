# GRPO against a reward model, which has its own tokenizer and chat template. It is sized for a GPU.
#
#     baton run configs/algorithms/reward_model.yaml data.train=prompts.jsonl
steps: 100
model: Qwen/Qwen2.5-0.5B-Instruct
data: {train: prompts.jsonl, chat: true}
reward_model:
  model: Skywork/Skywork-Reward-V2-Qwen3-0.6B
env:
  rewards:
    - {type: length, weight: 5} # reward models tend to favour long answers
algorithm:
  kl: 0.02
