# @package _global_
# Videos in class folders, as clips of 16 frames
defaults:
  - override /loader: training

source:
  type: files
  root: ??? # the folder with train/CLASS/*.mp4 and val/CLASS/*.mp4
  fields:
    video: ${split}
  labels: folders
decode:
  video: {}
transforms:
  random_clip: {length: 16, stride: 4, short: loop, only: train}
  center_clip:
    length: ${oc.select:..random_clip.length,16}
    stride: ${oc.select:..random_clip.stride,4}
    short: ${oc.select:..random_clip.short,loop}
    only: eval
  scale: {size: 256}
  random_crop: {size: 224, only: train}
  center_crop:
    size: ${oc.select:..random_crop.size,224}
    only: eval
  to_tensor: {}
loader:
  batch_size: 8
