# @package _global_
# ADE20K scene parsing: 150 classes, and 255 for no loss
defaults:
  - override /loader: training

source:
  type: files
  root: ??? # ADEChallengeData2016
  fields:
    image: images/${split}/*.jpg
    mask: annotations/${split}/*.png
decode: {image: {}, mask: {}}
transforms:
  remap: {fields: mask, values: {0: 255}, shift: -1} # the files count the classes from 1
  scale: {size: 512}
  random_crop: {size: 512, only: train}
  random_flip: {only: train}
  center_crop: {size: 512, only: eval}
  to_tensor: {}
loader: {batch_size: 16}
