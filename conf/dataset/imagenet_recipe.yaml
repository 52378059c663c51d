# @package _global_
# Labelled images with RandAugment, erasing, MixUp and CutMix
defaults:
  - override /source: sample_images
  - override /transforms: imagenet_recipe
  - override /loader: training
