# @package _global_
# Wikipedia passages: a TSV of id, text and title
defaults:
  - override /source: wiki_passages
  - override /loader: training
