# @package _global_
# Tiny ImageNet, with the labels of its validation folder
defaults:
  - override /loader: training

source:
  type: images
  path: ??? # tiny-imagenet-200
  label_type: class
transforms:
  random_flip: {only: train}
  to_tensor: {}
