# @package _global_
# A Hugging Face image folder, with the columns of its metadata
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
