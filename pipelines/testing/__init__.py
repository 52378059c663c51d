"""Checks for plugins, to call from their tests. Each raises an AssertionError that explains."""

from pipelines.testing.sources import check_source
from pipelines.testing.transforms import check_transform

__all__ = ["check_source", "check_transform"]
