"""The `decode` section at work: finds what a field's values name, and hands that to a decoder."""

from pipelines import decoders  # noqa: F401  (importing registers the built-in ones)
from pipelines.decode_step import lookup  # noqa: F401
