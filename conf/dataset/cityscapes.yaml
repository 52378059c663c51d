# @package _global_
# Cityscapes segmentation: 19 classes, and 255 for no loss
defaults:
  - override /loader: training

source:
  type: files
  root: ??? # holds leftImg8bit/ and gtFine/
  fields:
    image: leftImg8bit/${split}/**/*_leftImg8bit.png
    mask: gtFine/${split}/**/*_gtFine_labelIds.png
decode: {image: {}, mask: {}}
transforms:
  remap:
    fields: mask
    values: [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33] # become 0 to 18
    default: 255
  random_crop: {size: [512, 1024], pad: true, mask_fill: 255, only: train}
  random_flip: {only: train}
  to_tensor: {}
loader: {batch_size: 8}
