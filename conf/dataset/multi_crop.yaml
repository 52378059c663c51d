# @package _global_
# Two large and eight small views of each image, for DINO
defaults:
  - override /source: sample_images
  - override /transforms: multi_crop
  - override /loader: training
