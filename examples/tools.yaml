# A tool and an environment written for TRL. This makes the calls in the rows' completions, with no model:
#   baton reward examples/tools.yaml examples/episodes.jsonl
model: Qwen/Qwen2.5-0.5B-Instruct
data: {train: episodes.jsonl}
env:
  tools:
    - {type: python, path: trl_tools.py, function: multiply}
    - {type: environment, path: trl_tools.py, class: Guessing}
