"""A YAML description of data becomes PyTorch batches.

Only these names, and those of `pipelines.testing`, are public.
"""

from pipelines import testing
from pipelines.build import build, load
from pipelines.errors import ConfigError, DataError
from pipelines.formats.files import Files
from pipelines.protocols import Context
from pipelines.registry import register
from pipelines.sources.images.decoding import decode_image
from pipelines.transforms.foreign.choice import on_fields

__all__ = [
    "ConfigError",
    "Context",
    "DataError",
    "Files",
    "build",
    "decode_image",
    "load",
    "on_fields",
    "register",
    "testing",
]
