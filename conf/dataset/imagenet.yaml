# @package _global_
# ImageNet, also with its flat validation folder
defaults:
  - override /loader: training

source:
  type: images
  path: ??? # holds train/ and val/, or Kaggle's ILSVRC/ and LOC_val_solution.csv
  label_type: class
transforms:
  random_resized_crop: {size: 224, only: train}
  random_flip: {only: train}
  scale: {size: 256, only: eval}
  center_crop: {size: 224, only: eval}
  to_tensor: {}
