# @package _global_
# A Hugging Face image folder: each column of metadata.csv, .jsonl or .parquet is a field
defaults:
  - override /loader: training

source:
  type: images
  path: ???
  columns: all
  by_split: true
transforms:
  scale: {size: 256}
  center_crop: {size: 224}
  to_tensor: {}
