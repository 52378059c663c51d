# @package _global_
# Two views of each image, for SimCLR, MoCo or BYOL
defaults:
  - override /source: sample_images
  - override /transforms: two_views
  - override /loader: training
