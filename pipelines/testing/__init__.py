"""Checks for plugins, to call from their tests. Each raises an AssertionError that explains."""

from pipelines.testing.source_checks import check_source
from pipelines.testing.transform_checks import check_transform

__all__ = ["check_source", "check_transform"]
