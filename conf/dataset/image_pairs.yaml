# @package _global_
# Pairs of images in two folders, as for denoising
defaults:
  - override /loader: training

source:
  type: files
  root: ??? # holds train/input/ and train/target/
  fields:
    input: ${split}/input
    target: ${split}/target
decode: {input: {type: image}, target: {type: image}}
transforms:
  random_crop: {size: 256, pad: true, only: train}
  random_flip: {only: train}
  center_crop: {size: 256, pad: true, only: eval}
  to_tensor: {}
loader: {batch_size: 16}
