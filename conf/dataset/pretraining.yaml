# @package _global_
# Corpora mixed by tokens, and packed for a causal model
defaults:
  - override /loader: training

source:
  type: mix
  by: tokens
  size: 2048 # rows an epoch
  sources:
    web: {type: jsonl, path: "sample://web", columns: [text], by_split: true}
    code: {type: jsonl, path: "sample://code", columns: [text], by_split: true}
  weights: {web: 0.8, code: 0.2}
  stages: null # such as [{at: 4096, weights: {web: 0.5, code: 0.5}}]
transforms:
  tokenize: {tokenizer: bytes, append: eos} # or a name such as openai-community/gpt2
collate: {type: causal_lm}
loader: {pack: 256, batch_size: 8}
eval:
  source: {weights: null, size: null, stages: null} # each document once
