scale:
  size: 256
random_crop:
  size: 224
  only: train
center_crop:
  size: ${oc.select:..random_crop.size,224}
  only: eval
to_tensor: {}
