# @package _global_
# Images with boxes in YOLO's layout, cropped at random
defaults:
  - override /transforms: detection
  - override /loader: training

source:
  type: yolo
  path: sample://scenes
loader: {batch_size: 16}
