# A tiny model learns, from random weights and by reward alone, to ask a tool and pass its reply on:
#
#   <|user|>2?  <|assistant|><tool_call>{"name": "lookup", "arguments": {"key": "2"}}</tool_call>
#   <|tool|>3   <|assistant|>3
steps: 60

model: lookup/model # a shape, a chat template and 14 tokens, of which 4 are whole calls
weights: random

# Every drawer comes with every digit, so without the tool a quarter of the answers are right.
data:
  train: lookup/train.csv
  eval: lookup/train.csv

env:
  tools:
    - {type: environment, path: lookup/drawers.py, class: Drawers}
  rewards:
    - environment # its get_reward pays for the right drawer
    - {type: exact, pattern: '^\d', name: first_digit} # which random weights can earn
    - exact
  max_turns: 2
rollout:
  prompts: 16
  group: 8
  max_new_tokens: 8
  stop: ["</tool_call>"]
algorithm:
  kl: 0
  entropy: 0.1
trainer:
  lr: 2e-3
  warmup_steps: 3
