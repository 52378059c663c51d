# @package _global_
# Images with their captions in .txt files of the same name
defaults:
  - override /loader: training

source:
  type: files
  root: ???
  fields:
    image: "**/*.{jpg,jpeg,png,webp,avif,bmp,JPG,JPEG,PNG}"
    caption: "**/*.txt"
decode: {image: {}, caption: {type: text, strip: true}}
transforms:
  scale: {size: 512}
  random_crop: {size: 512, only: train}
  center_crop: {size: 512, only: eval}
  to_tensor: {}
