"""Transforms and the chain that runs them. A transform knows no rank, worker or file."""

from pipelines.transforms import (
    aspect_buckets,
    cache_point,
    clips,
    crops,
    erasing,
    fields,
    mixup,
    padding,
    remap,
    scaling,
    stack,
    tensors,
    tokenize,
    trim,
    views,
)
from pipelines.transforms.chat import transform as chat
from pipelines.transforms.color import blur, jitter, rand_augment

__all__ = [
    "aspect_buckets",
    "blur",
    "cache_point",
    "chat",
    "clips",
    "crops",
    "erasing",
    "fields",
    "jitter",
    "mixup",
    "padding",
    "rand_augment",
    "remap",
    "scaling",
    "stack",
    "tensors",
    "tokenize",
    "trim",
    "views",
]
