# @package _global_
# A Hugging Face repository of Parquet files with images
defaults:
  - override /transforms: images
  - override /loader: training

source:
  type: parquet
  path: ??? # the repository, or the folder of one of its configurations
  by_split: true
  read_classes: true
  columns: null # for other names, such as {img: image, fine_label: label}
decode:
  image: {}
