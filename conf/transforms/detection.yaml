# Images with boxes. Nothing is normalised, since torchvision's detectors do that themselves.
random_resized_crop: {size: 640, scale: [0.3, 1.0], ratio: [0.5, 2.0], only: train}
random_flip: {only: train}
color_jitter: {brightness: 0.125, contrast: 0.5, saturation: 0.5, hue: 0.05, p: 0.5, only: train}
scale: {size: [640, 640], only: eval}
to_tensor: {}
