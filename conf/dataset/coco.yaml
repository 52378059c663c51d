# @package _global_
# COCO detection, as cocodataset.org or Roboflow lays it out
defaults:
  - override /loader: training

source:
  type: coco
  root: ??? # holds annotations/ and train2017/, or train/_annotations.coco.json
  crowd: leave_out
  clip: true
transforms:
  scale: {size: [640, 640]}
  random_flip: {only: train}
  to_tensor: {}
loader: {batch_size: 16}
