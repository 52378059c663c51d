"""A YAML description of data becomes PyTorch batches. Only these names are public."""

from pipelines.build import build, load
from pipelines.errors import ConfigError, DataError
from pipelines.registry import register

__all__ = ["ConfigError", "DataError", "build", "load", "register"]
