# @package _global_
# Parallel sentences in a TSV, tokenised and batched by length
defaults:
  - override /source: translation
  - override /transforms: translation
  - override /loader: translation
