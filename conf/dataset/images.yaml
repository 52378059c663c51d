# @package _global_
# Labelled images, scaled, cropped and made into tensors
defaults:
  - override /source: sample_images
  - override /transforms: images
  - override /loader: training
