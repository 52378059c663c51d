# @package _global_
# Pascal VOC segmentation: 21 classes, and 255 for no loss
defaults:
  - override /loader: training

source:
  type: files
  root: ??? # VOCdevkit/VOC2012
  fields:
    image: JPEGImages/*.jpg
    mask: SegmentationClass/*.png
  ids: ImageSets/Segmentation/${split}.txt
decode: {image: {}, mask: {}}
transforms:
  scale: {size: 520}
  random_crop: {size: 480, only: train}
  random_flip: {only: train}
  center_crop: {size: 520, only: eval}
  to_tensor: {}
loader: {batch_size: 16}
