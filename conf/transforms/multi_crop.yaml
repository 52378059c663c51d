# DINO's augmentation: two large views that differ in blur and solarisation, and 8 small ones
views:
  only: train
  global_1:
    transforms:
      random_resized_crop: &large {size: 224, scale: [0.4, 1.0], interpolation: bicubic}
      random_flip: {}
      color_jitter: &jitter {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1, p: 0.8}
      random_grayscale: {p: 0.2}
      gaussian_blur: {p: 1.0}
  global_2:
    transforms:
      random_resized_crop: *large
      random_flip: {}
      color_jitter: *jitter
      random_grayscale: {p: 0.2}
      gaussian_blur: {p: 0.1}
      random_solarize: {p: 0.2}
  local:
    count: 8
    transforms:
      random_resized_crop: {size: 96, scale: [0.05, 0.4], interpolation: bicubic}
      random_flip: {}
      color_jitter: *jitter
      random_grayscale: {p: 0.2}
      gaussian_blur: {p: 0.5}
scale: {size: 256, interpolation: bicubic, only: eval}
center_crop: {size: 224, only: eval}
to_tensor: {}
normalize: {}
