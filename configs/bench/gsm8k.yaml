# Benchmark on real weights, which bring uneven lengths, short samples and a large batch.
#
# The data is GSM8K's two JSONL files, from github.com/openai/grade-school-math:
#
#     bench/step.py gsm8k data.train=train.jsonl data.eval=test.jsonl
steps: 100
device: cuda
model: HuggingFaceTB/SmolLM2-360M-Instruct
data: {train: gsm8k/train.jsonl, eval: gsm8k/test.jsonl, prompt_key: question, chat: true}
rollout: {prompts: 128, group: 8, max_new_tokens: 384}
env:
  rewards: [{type: math}]
algorithm: {kl: 0}
trainer: {lr: 5e-6}
checkpoint: {every: 0}
export: {dtype: none}
