# @package _global_
# nanoGPT's, llm.c's or Megatron's files, named by split
defaults:
  - override /loader: training

source:
  type: tokens
  path: ??? # holds train.bin and val.bin, or fineweb_train_000001.bin and so on
  by_split: true
  window: 1024
  dtype: null # for files without a header: uint16 for nanoGPT's
  eos: null # the id that ends a document, to keep documents apart
collate: {type: causal_lm}
loader: {batch_size: 8}
