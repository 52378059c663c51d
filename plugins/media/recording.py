"""What every reader of sound gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

SECONDS_WORTH_A_SEEK = 30
"""After a seek, AAC and Opus differ a little from a decoding that began at the start."""


class Recording(NamedTuple):
    rate: int
    length: int
    channels: int
    read: Callable[[int, int], Any]
    """The samples from a start up to a stop: T x C, as floats or as int16."""

    @classmethod
    def of(cls, samples: Any, rate: int) -> "Recording":
        return cls(rate, len(samples), samples.shape[1], lambda start, stop: samples[start:stop])
