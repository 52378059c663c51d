"""The `audio` and `video` decoders. Their libraries are imported when a file needs them."""

from . import audio, video

__all__ = ["audio", "video"]
