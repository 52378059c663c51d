# @package _global_
# Translation pairs: rows of tokens in memory-mapped npy files
defaults:
  - override /source: en_hi
  - override /loader: training
