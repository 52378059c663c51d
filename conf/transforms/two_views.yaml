# SimCLR's augmentation: `image` becomes B x 2 x 3 x 224 x 224
views:
  only: train
  image:
    count: 2
    transforms:
      random_resized_crop: {size: 224}
      random_flip: {}
      color_jitter: {brightness: 0.8, contrast: 0.8, saturation: 0.8, hue: 0.2, p: 0.8}
      random_grayscale: {p: 0.2}
      gaussian_blur: {kernel_size: 23, p: 0.5}
scale: {size: 256, only: eval}
center_crop: {size: 224, only: eval}
to_tensor: {}
normalize: {}
