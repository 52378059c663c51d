# @package _global_
# A time series: windows over npy rows, split in time
defaults:
  - override /loader: training

source:
  type: npy # or hdf5
  path: ??? # steps x channels; a folder holds a series in each file
  window: 96
  stride: 1
subset:
  splits: {train: 0.7, val: 0.1, test: 0.2}
  order: sequential
