# @package _global_
# Conversations, packed, with a loss on the assistant's tokens
defaults:
  - override /loader: training

source: {type: jsonl, path: "sample://chats"}
subset:
  splits: {train: 0.96, val: 0.02, test: 0.02}
transforms:
  chat:
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: ${...loader.pack} # so that no conversation is cut into two rows
  cache: {}
collate: {type: causal_lm}
loader: {pack: 512, batch_size: 4}
