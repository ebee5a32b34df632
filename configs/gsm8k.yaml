# Grade-school maths, with a reward for the format and one for the answer. It is sized for a CPU.
#
# The data is GSM8K's two JSONL files, from github.com/openai/grade-school-math:
#
#     baton run configs/gsm8k.yaml data.train=train.jsonl data.eval=test.jsonl
steps: 30
model: HuggingFaceTB/SmolLM2-135M-Instruct
data:
  train: gsm8k/train.jsonl
  eval: gsm8k/test.jsonl
  prompt_key: question
  chat: true
  system: 'Solve the problem in one line. End with "The answer is N."'
rollout:
  prompts: 4
  group: 8
  max_new_tokens: 64
env:
  rewards:
    - {type: math, name: answer}
    - {type: regex, name: format, pattern: '[Tt]he answer is:? \$?-?[\d,.]*\d\.?\s*$', weight: 0.5}
algorithm:
  kl: 0.001
trainer:
  lr: 1e-5
  warmup_steps: 2
eval:
  prompts: 200
checkpoint:
  every: 10
export:
  dtype: fp32 # bf16, the source's format, would round away much of so short a run
