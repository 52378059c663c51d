# @package _global_
# MNIST and its kin as CSV: a label and 784 pixels in each row
defaults:
  - override /loader: training

source:
  type: csv
  path: ??? # the folder with train.csv and test.csv, or mnist_train.csv and the like
  by_split: true
  names: null # [label, ...] for files without a header
  types: {"*": int64}
transforms:
  stack:
    fields: "*[0-9]" # pixel0 to pixel783, pixel1 to pixel784, or 1x1 to 28x28
    into: image
    shape: [28, 28, 1]
    dtype: uint8
  to_tensor: {}
