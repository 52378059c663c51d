# @package _global_
# Labelled pictures with RandAugment, erasing, MixUp and CutMix
defaults:
  - override /source: sample_images
  - override /transforms: imagenet_recipe
  - override /loader: training
