# What all simulated jobs share. launch.c chooses the rest by seed.
model: ../../configs/lookup/model
weights: random
timeout: 60
data: {train: prompts.csv, eval: prompts.csv, chat: true}
rollout: {max_new_tokens: 36}
env:
  rewards: [{type: regex, pattern: '0'}]
eval: {prompts: 2}
log: {samples: 0}
