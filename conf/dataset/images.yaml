# @package _global_
# Labelled pictures, scaled, cropped and made into tensors
defaults:
  - override /source: sample_images
  - override /transforms: images
  - override /loader: training
