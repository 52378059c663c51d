# Supervised training with RandAugment, erasing, MixUp and CutMix
random_resized_crop: {size: 224, interpolation: bicubic, only: train}
random_flip: {only: train}
rand_augment: {ops: 2, magnitude: 9, only: train}
scale: {size: 256, interpolation: bicubic, only: eval}
center_crop: {size: 224, only: eval}
to_tensor: {}
normalize: {}
random_erasing: {p: 0.25, only: train}
mixup: {alpha: 0.2, cutmix_alpha: 1.0, smoothing: 0.1, only: train} # label becomes B x classes
