# @package _global_
# Images with masks, scaled and cropped at random
defaults:
  - override /transforms: segmentation
  - override /loader: training

source:
  type: files
  root: sample://scenes
  fields:
    image: ${split}/images
    mask: ${split}/masks
decode: {image: {}, mask: {}}
loader: {batch_size: 16}
