"""Transforms and the chain that runs them. A transform knows no rank, worker or file."""

from pipelines.transforms import fields, geometry, padding, tensors

__all__ = ["fields", "geometry", "padding", "tensors"]
