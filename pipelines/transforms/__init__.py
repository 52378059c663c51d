"""Transforms and the chain that runs them. A transform knows no rank, worker or file."""

from pipelines.transforms import cache, fields, geometry, padding, tensors, tokenize

__all__ = ["cache", "fields", "geometry", "padding", "tensors", "tokenize"]
