# @package _global_
# Tiny ImageNet: class folders for training, and val/val_annotations.txt
defaults:
  - override /loader: training

source:
  type: images
  path: ??? # tiny-imagenet-200
  label_type: class
transforms:
  random_flip: {only: train}
  to_tensor: {}
