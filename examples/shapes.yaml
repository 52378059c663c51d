# The sample pictures, made small
defaults:
  - dataset: images

transforms:
  scale: {size: 36}
  random_crop: {size: 32}
