# Images with masks, at random scales. Class 255 has no loss.
random_scale: {size: [260, 1040], only: train}
random_crop: {size: 480, pad: true, mask_fill: 255, only: train}
random_flip: {only: train}
color_jitter: {brightness: 0.3, contrast: 0.3, saturation: 0.3, only: train}
scale: {size: 520, only: eval}
center_crop: {size: 520, only: eval}
to_tensor: {}
normalize: {}
