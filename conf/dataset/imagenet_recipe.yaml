# @package _global_
# Class folders under the standard ImageNet recipe: RandAugment, erasing, MixUp, CutMix
defaults:
  - override /source: sample_images
  - override /transforms: imagenet_recipe
  - override /loader: training
