"""Transforms and the chain that runs them. A transform knows no rank, worker or file."""

from pipelines.transforms import (
    cache_point,
    clips,
    fields,
    geometry,
    padding,
    remap,
    stack,
    tensors,
    tokenize,
    trim,
)
from pipelines.transforms.chat import transform as chat

__all__ = [
    "cache_point",
    "chat",
    "clips",
    "fields",
    "geometry",
    "padding",
    "remap",
    "stack",
    "tensors",
    "tokenize",
    "trim",
]
