# @package _global_
# YOLO detection: a data.yaml, images and label files
defaults:
  - override /loader: training

source:
  type: yolo
  path: ??? # data.yaml or its folder
transforms:
  scale: {size: [640, 640]}
  random_flip: {only: train}
  to_tensor: {}
loader: {batch_size: 16}
